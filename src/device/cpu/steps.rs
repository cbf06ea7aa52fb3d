//! Small stochastic steps in one loop, with every buffer locked once: the twin of `shaders/kernels/steps`.

use super::mat_t_vec::MAX_F32_ROWS;
use super::mat_vec::{RowProducts, subtract_offsets};
use super::memory::{read, write};
use super::rows::{LockedShard, VALUES_PER_THREAD};
use super::vector::{MapJob, lock_vectors, vector_slices};
use super::weighted_rows::WeightedRows;
use crate::device::Access;
use crate::device::op::{Block, RowTarget, Steps, workspace};
use crate::memory::prefetch;

/// Whether the steps are small enough for one thread. Larger ones run as separate operations, which use threads.
pub(super) fn can_fuse(op: &Steps<'_>) -> bool {
    op.values_per_step() <= VALUES_PER_THREAD && op.batches.max_rows <= MAX_F32_ROWS
}

pub(super) fn steps(op: &Steps<'_>) {
    let Steps { batches, blocks, derivatives, map, .. } = op;
    let (classes, len) = (map.classes, map.len());
    let row_indices = read(batches.row_indices);
    let row_indices = row_indices.indices(batches.row_indices.all());
    let targets = read(batches.targets);
    let targets: &[RowTarget] = bytemuck::cast_slice(&targets[..batches.targets.len()]);
    let mut coefficients = write(batches.coefficients);
    let mut marks = write(batches.scratch);
    let mut workspace = write(map.workspace);
    let mut stored = derivatives.stored.map(write);
    let mut guards = lock_vectors(map);
    let mut vectors = vector_slices(&mut guards);
    let shards = Vec::from_iter(batches.shards.iter().map(|shard| LockedShard::new(shard, None)));
    for (step, Block { shard, rows: positions }) in blocks.iter().enumerate() {
        // A batch's rows lie anywhere in memory, so later steps are prefetched: the row indices 8 steps ahead, the rows'
        // starts and targets 4 steps ahead, and their entries and stored derivatives 2 steps ahead.
        if let Some(Block { shard, rows: positions }) = blocks.get(step + 4) {
            for &row in &row_indices[positions.clone()] {
                shards[*shard].rows().prefetch_start(row as usize);
                prefetch(&targets[batches.shards[*shard].first_row + row as usize]);
            }
        }
        if let Some(Block { shard, rows: positions }) = blocks.get(step + 2) {
            for &row in &row_indices[positions.clone()] {
                shards[*shard].rows().prefetch_entries(row as usize);
                if let Some(stored) = &stored {
                    prefetch(&stored[(batches.shards[*shard].first_row + row as usize) * classes]);
                }
            }
        }
        if let Some(block) = blocks.get(step + 8) {
            prefetch(&row_indices[block.rows.start]);
        }

        // 1. coefficients[i] = loss′(rowᵢ·x) − stored[i].
        let rows = shards[*shard].rows().select(&row_indices[positions.clone()]);
        let coefficients = &mut coefficients[..positions.len() * classes];
        let x = &*vectors[Access::WEIGHTS_BINDING];
        RowProducts { rows, x, nonzeros: None, classes, squared: false }.fill(0, coefficients);
        (derivatives.loss.loss_derivatives)(
            derivatives,
            stored.as_mut().map(|stored| &mut stored[..]),
            &mut subtract_offsets(
                rows,
                targets,
                batches.shards[*shard].first_row,
                classes,
                coefficients,
            ),
        );

        // 2. batch_gradient = scale · Σᵢ coefficients[i] · rowᵢ.
        let batch_gradient = &mut *vectors[Access::BATCH_GRADIENT_BINDING];
        let weighted = WeightedRows { rows, first: 0, coefficients, classes };
        if batches.touched_columns_only {
            let list = &mut workspace[workspace::LIST..];
            weighted.sum_touched_columns(&mut marks, list, batches.scale, batch_gradient);
        } else {
            weighted.sum(batch_gradient);
            batch_gradient.iter_mut().for_each(|sum| *sum *= batches.scale);
        }

        // 3. The solver's formula updates x.
        let kernel = (op.kernel_at)(step);
        let job = MapJob::new(map, kernel.hyper, &workspace);
        (kernel.run)(&job, vectors.each_mut().map(|vector| &mut **vector), len);
    }
}
