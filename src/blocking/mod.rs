//! Waiting for a future from code that is not async. A thread blocks; a browser suspends the stack and goes on with the page.

#[cfg(target_family = "wasm")]
pub(crate) mod browser;

#[cfg(target_family = "wasm")]
pub(crate) use browser::{block_on, can_block};

/// Waits for `future`. It fails only in a browser, where [`can_block`] may be false.
#[cfg(not(target_family = "wasm"))]
pub(crate) fn block_on<F: Future>(future: F) -> crate::Result<F::Output> {
    Ok(pollster::block_on(future))
}

#[cfg(not(target_family = "wasm"))]
pub(crate) fn can_block() -> bool {
    true
}
