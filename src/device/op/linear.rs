//! The operations of a linear model on shards of its data matrix.
//!
//! A row's margins are its products with the weights, one for each class, less its offset. A vector over columns holds
//! each column's classes side by side, and a vector over rows holds each row's.

use bytemuck::{Pod, Zeroable};

use crate::device::{Buffer, MarginKernel, Span};

/// The most classes. One GPU thread loops over a row's four times, and some drivers stop a thread
/// silently after 65,535 iterations.
pub(crate) const MAX_CLASSES: usize = 1 << 12;
/// The most values stored in a row, which keeps a GPU thread's loops below 65,535 iterations.
pub(crate) const MAX_ROW_LEN: usize = 1 << 22;

/// Consecutive rows of a data set.
#[derive(Clone)]
pub(crate) struct Shard {
    /// The index of its first row in the data set.
    pub first_row: usize,
    pub rows: usize,
    /// The number of columns, padded to a multiple of four.
    pub width: usize,
    /// Dense rows or, in a sparse shard, an [`Entry`] for each value.
    pub entries: Buffer,
    pub sparse: Option<Sparse>,
}

/// One value of a sparse shard, as the kernels read it. It takes two 32-bit words.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(crate) struct Entry {
    pub column: u32,
    pub value: f32,
}

/// The index of a shard in CSR format.
#[derive(Clone)]
pub(crate) struct Sparse {
    /// The index of each row's first entry, and the end of the last row.
    pub row_starts: Buffer,
    /// An upper bound on the norm of each column of the whole data set. None is zero.
    pub column_norms: Buffer,
    /// The most entries in a row.
    pub max_row_len: usize,
    /// The mean number of entries in a row, and at least 1.
    pub mean_row_len: usize,
    pub by_column: Option<Box<ByColumn>>,
}

/// A copy of a sparse shard in CSC order, from which a GPU sums all rows without an atomic addition for each entry.
#[derive(Clone)]
pub(crate) struct ByColumn {
    /// The shard's number of rows when it was copied.
    pub rows: usize,
    /// Pairs of a row and a value: column by column, and in any order within one.
    pub entries: Buffer,
    /// Pairs of a column and a first entry, one for each run of at most [`MAX_SEGMENT_LEN`](Self::MAX_SEGMENT_LEN) entries of a column.
    /// One more pair gives the end of the last run.
    pub segments: Buffer,
}

impl ByColumn {
    pub const MAX_SEGMENT_LEN: usize = 1024;

    pub fn segment_count(&self) -> usize {
        self.segments.len() / 2 - 1
    }
}

/// One pass of a counting sort by column: each entry increments its column's cursor. If `copy` is given, the entry is
/// written there, at the cursor's old value.
pub(crate) struct Transpose<'a> {
    pub shard: &'a Shard,
    pub cursors: &'a Buffer,
    pub copy: Option<&'a Buffer>,
}

impl Shard {
    pub fn dense(entries: Buffer, rows: usize, width: usize) -> Self {
        Self { first_row: 0, rows, width, entries, sparse: None }
    }

    /// The values stored in a row, on average.
    pub fn mean_row_len(&self) -> usize {
        self.sparse.as_ref().map_or(self.width, |sparse| sparse.mean_row_len)
    }

    /// The expected number of values stored in `rows` rows.
    pub fn stored_values(&self, rows: usize) -> usize {
        rows * self.mean_row_len()
    }

    /// The expected number of bytes stored in `rows` rows.
    pub fn stored_bytes(&self, rows: usize) -> usize {
        self.stored_values(rows) * if self.sparse.is_some() { 8 } else { 4 }
    }

    /// Its copy by columns, unless it has been cut short since.
    pub fn by_column(&self) -> Option<&ByColumn> {
        self.sparse.as_ref()?.by_column.as_deref().filter(|copy| copy.rows == self.rows)
    }

    /// The length of [`MatTVec::scratch`] for a result of `len` values. A dense shard needs at most `max_len`, and a
    /// sparse one may need more.
    pub fn scratch_len(&self, len: usize, max_len: usize) -> usize {
        match self.sparse {
            Some(_) => self.width + 2 * len + 64,
            None => (512 * len).min(1 << 21).min(max_len),
        }
    }

    /// The operation that prepares a new scratch for [deferred](MatTVec::deferred) sums, by copying the column norms to
    /// it.
    pub fn init_scratch<'a>(&'a self, scratch: &'a Buffer) -> Option<super::Op<'a, 'a>> {
        let from = self.sparse.as_ref()?.column_norms.span(0..self.width);
        Some(super::Op::Copy { from, to: scratch.span(0..self.width) })
    }
}

/// The label and the constants of one row.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(crate) struct RowTarget {
    /// ±1, or the class.
    pub label: f32,
    pub weight: f32,
    /// Subtracted from the row's products to give its margins.
    pub offset: f32,
    pub squared_norm: f32,
}

/// `out = X · x`, where X is some rows of a shard.
pub(crate) struct MatVec<'a> {
    pub shard: &'a Shard,
    /// The indices of the rows within the shard, or `None` for all.
    pub row_indices: Option<Span<'a>>,
    pub x: Span<'a>,
    pub classes: usize,
    /// Whether the shard's values are squared first.
    pub squared: bool,
    /// If given, these [`RowTarget`]s' offsets are subtracted from the products.
    pub targets: Option<&'a Buffer>,
    /// If given, `out` receives loss derivatives in place of the margins. It needs `targets`.
    pub derivatives: Option<LossDerivatives<'a>>,
    pub out: Span<'a>,
}

impl<'a> MatVec<'a> {
    pub fn new(shard: &'a Shard, x: Span<'a>, out: Span<'a>) -> Self {
        let classes = x.len / shard.width;
        Self {
            shard,
            row_indices: None,
            x,
            classes,
            squared: false,
            targets: None,
            derivatives: None,
            out,
        }
    }
}

/// The end of a batch's [`MatVec`], which replaces each margin z by `weight · loss′(z) − stored`.
#[derive(Clone, Copy)]
pub(crate) struct LossDerivatives<'a> {
    pub loss: MarginKernel,
    /// The weighted derivatives of all rows of the data set, such as SAGA's table. `None` stands for zeros.
    pub stored: Option<&'a Buffer>,
    /// Whether the new derivatives replace those in `stored`. No row may then be in the batch twice.
    pub stores: bool,
    /// With q = damping + damping_per_norm · weight · squared_norm, a derivative moves only 1/(1 + q) of the way from
    /// its stored value.
    pub damping: f32,
    pub damping_per_norm: f32,
    /// Whether the new derivative is the loss's exact dual step for that q, in place of the damped move.
    pub is_dual_step: bool,
    /// If not zero, the result is divided by ½ + importance · weight · squared_norm, to correct for importance
    /// sampling.
    pub importance: f32,
    /// Given if [deferred](MatTVec::deferred) sums follow. A GPU then records the largest result in this workspace's
    /// `BATCH_MAX`, and empties its list of touched columns.
    pub workspace: Option<&'a Buffer>,
}

impl LossDerivatives<'_> {
    /// The weighted derivatives as they are.
    pub fn plain(loss: MarginKernel) -> Self {
        Self {
            loss,
            stored: None,
            stores: false,
            damping: 0.0,
            damping_per_norm: 0.0,
            is_dual_step: false,
            importance: 0.0,
            workspace: None,
        }
    }
}

/// `factor · vector`, which a [`MatTVec`] adds to the start of its output.
#[derive(Clone, Copy)]
pub(crate) struct RidgeTerm<'a> {
    pub factor: f32,
    pub vector: Span<'a>,
}

/// The terms of a [`MatTVec`] that come from one shard.
pub(crate) struct ShardTerms<'a> {
    pub shard: &'a Shard,
    /// The number of the shard's rows that are summed.
    pub rows: usize,
    pub coefficients: Span<'a>,
}

/// `out = scale · Xᵀ · coefficients + ridge`: a weighted sum of the rows of X.
#[derive(Clone, Copy)]
pub(crate) struct MatTVec<'a> {
    pub shards: &'a [Shard],
    /// The indices of the rows within the only shard, or `None` for all rows of all shards.
    pub row_indices: Option<Span<'a>>,
    pub coefficients: Span<'a>,
    /// Whether the result is the Gram matrix `Xᵀ · diag(coefficients) · X`. No coefficient may then be negative.
    pub gram: bool,
    pub scale: f32,
    pub ridge: Option<RidgeTerm<'a>>,
    /// Holds partial sums: see [`Shard::scratch_len`]. A dense shard of few rows needs none.
    pub scratch: Option<&'a Buffer>,
    /// A workspace, for a sparse batch whose coefficients come from [`LossDerivatives`]. A GPU then leaves the sums in
    /// `scratch`, in fixed point, which saves two dispatches. Only the next map may read `out`, through
    /// [`deferred_sums`](super::Map::deferred_sums).
    pub deferred: Option<&'a Buffer>,
    /// Whether deferred sums cover only the columns that the batch touches, and list those in the workspace.
    pub touched_columns_only: bool,
    pub out: Span<'a>,
}

impl<'a> MatTVec<'a> {
    pub fn new(
        shards: &'a [Shard],
        coefficients: Span<'a>,
        scratch: Option<&'a Buffer>,
        out: Span<'a>,
    ) -> Self {
        Self {
            shards,
            row_indices: None,
            coefficients,
            gram: false,
            scale: 1.0,
            ridge: None,
            scratch,
            deferred: None,
            touched_columns_only: false,
            out,
        }
    }

    pub fn classes(&self) -> usize {
        self.out.len / self.shards[0].width
    }

    pub fn coefficients_per_row(&self) -> usize {
        if self.gram { 1 } else { self.classes() }
    }

    pub fn by_shard(&self) -> impl Iterator<Item = ShardTerms<'a>> {
        let per_row = self.coefficients_per_row();
        self.shards.iter().scan(0, move |end, shard| {
            let rows = self.row_indices.map_or(shard.rows, |list| list.len);
            *end += rows * per_row;
            let coefficients = self.coefficients.slice(*end - rows * per_row..*end);
            Some(ShardTerms { shard, rows, coefficients })
        })
    }
}

/// Evaluates the loss or its derivatives from given margins `z`, without reading the data matrix.
#[derive(Clone, Copy)]
pub(crate) struct MarginLoss<'a> {
    pub loss: MarginKernel,
    pub targets: &'a Buffer,
    /// The rows that `z` belongs to, counted from `first_row`, or `None` for consecutive rows.
    pub row_indices: Option<Span<'a>>,
    pub first_row: usize,
    pub classes: usize,
    pub z: Span<'a>,
    pub query: LossQuery<'a>,
    pub out: Span<'a>,
}

/// What a [`MarginLoss`] computes. Every result is multiplied by its row's weight.
#[derive(Clone, Copy)]
pub(crate) enum LossQuery<'a> {
    /// `out` becomes the loss derivatives.
    Derivatives,
    /// `out` becomes the derivatives at z + step·u, for the workspace's
    /// [`LOOKAHEAD_STEP`](super::workspace::LOOKAHEAD_STEP).
    Lookahead { u: Span<'a>, workspace: &'a Buffer },
    /// `out` becomes one second derivative for each row. The softmax gives its Hessian's trace over (classes − 1).
    Curvatures,
    /// `out` becomes each row's Hessian times these margins.
    HessianProduct(Span<'a>),
    /// `out` becomes the derivatives at these other margins, by the first-order expansion about z.
    Linearized(Span<'a>),
    /// Puts the [`TrialSums`](super::TrialSums) at z + step·u in the workspace, unless its line search has ended. `out`
    /// holds the derivatives at z, and is only read.
    Trial { u: Span<'a>, workspace: &'a Buffer },
}

impl<'a> LossQuery<'a> {
    /// The second vector over rows that the query reads, if it has one.
    pub fn direction(self) -> Option<Span<'a>> {
        match self {
            Self::Lookahead { u, .. }
            | Self::Trial { u, .. }
            | Self::HessianProduct(u)
            | Self::Linearized(u) => Some(u),
            Self::Derivatives | Self::Curvatures => None,
        }
    }

    /// The workspace that holds the step along the direction, if the query takes one.
    pub fn workspace(self) -> Option<&'a Buffer> {
        match self {
            Self::Lookahead { workspace, .. } | Self::Trial { workspace, .. } => Some(workspace),
            Self::Derivatives
            | Self::Curvatures
            | Self::HessianProduct(_)
            | Self::Linearized(_) => None,
        }
    }
}
