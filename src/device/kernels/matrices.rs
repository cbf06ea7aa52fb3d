//! Launches of `shaders/kernels/matrices`: a product on cooperative matrices.

use super::dense::Args;
use super::product::Product;
use super::tiles::Tile;
use super::{ALIGNMENT, Binding, FastPath, Launch, Matrices, THREADS, Target};
use crate::device::Buffer;

/// Packs the factors, multiplies them and joins the parts, if the device has such matrices and the
/// scratch has room.
pub(super) fn product<'a>(
    product: &Product<'a>,
    scratch: &'a Buffer,
    target: Target,
) -> Option<Vec<Launch<'a>>> {
    let Matrices { side, threads } = target.offers.matrices?;
    let (tile, (rows, cols)) = (Tile { rows: 4 * side, cols: 4 * side }, product.shape());
    let (rows, cols) = (rows.next_multiple_of(tile.rows), cols.next_multiple_of(tile.cols));
    let packed = (rows + cols) * product.depth.next_multiple_of(side);
    let sums_start = (packed / 2).next_multiple_of(ALIGNMENT);
    let room = Some(scratch.len().checked_sub(sums_start)? / (rows * cols)).filter(|&n| n > 0)?;
    let parts = target.tiles.parts(tile.count(rows, cols), product.depth, room);
    let args = Args {
        end: product.depth as u32,
        parts: parts as u32,
        part_len: product.depth.div_ceil(parts).next_multiple_of(side) as u32,
        part_rows: rows as u32,
        part_stride: (cols / 4) as u32,
        ..product.kernel.args
    };
    let factors = Binding { window: 0..sums_start, ..Binding::write(7, scratch) };
    let sums = Binding { window: sums_start..scratch.len(), ..Binding::write(6, scratch) };
    let with = |own: &Binding<'a>| [&product.kernel.bindings, std::slice::from_ref(own)].concat();
    let shader = |main| {
        product.shader(tile, &[wgsl!("kernels/matrices/blocks"), main]).with_constant("SIDE", side)
    };
    let types = if side == 8 { wgsl!("formats/matrices_8") } else { wgsl!("formats/matrices_16") };
    let pack = shader(wgsl!("kernels/matrices/pack")).with("THREADS", THREADS);
    let multiply = shader(wgsl!("kernels/matrices/multiply"))
        .enabling(FastPath::Matrices, types)
        .with("THREADS", threads);
    let groups = tile.count(rows, cols) * parts;
    Some(vec![
        Launch::new(pack, with(&factors), &args, (packed / 4).div_ceil(THREADS)),
        Launch::new(multiply, vec![sums.clone(), factors], &args, groups),
        product.join(tile, with(&sums), &args),
    ])
}
