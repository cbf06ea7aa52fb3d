//! Arithmetic on counts that may outgrow a `usize`, which has 32 bits in WebAssembly.

/// The product of some counts, such as an amount of work.
pub(crate) fn times<const N: usize>(factors: [usize; N]) -> u64 {
    factors.into_iter().map(|factor| factor as u64).product()
}

/// Where part `part` starts, of `len` items that are cut into `parts` nearly equal parts.
pub(crate) fn part_start(len: usize, part: usize, parts: usize) -> usize {
    (times([len, part]) / parts as u64) as usize
}
