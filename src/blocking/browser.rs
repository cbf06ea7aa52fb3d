//! Waiting in a browser, by WebAssembly's JavaScript Promise Integration (JSPI).
//!
//! JSPI suspends a whole stack until a promise settles, so the driver and the solvers need no async twins. Only a stack that
//! JavaScript entered through a *promising* export may be suspended, and [`run`] provides that.

use std::cell::Cell;
use std::task::{Context, Poll, Waker};

use crate::{Error, Result};

thread_local! {
    /// Whether the running stack is one that [`run`] started.
    static CAN_SUSPEND: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn can_block() -> bool {
    CAN_SUSPEND.get()
}

/// Waits for `future`. Outside [`run`], that fails unless it is ready.
pub(crate) fn block_on<F: Future>(future: F) -> Result<F::Output> {
    // Other stacks use this one's addresses while it is suspended, so the future must be on the heap.
    let mut future = Box::pin(future);
    #[cfg(feature = "jspi")]
    if can_block() {
        return Ok(jspi::suspend_until_ready(future.as_mut()));
    }
    match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Ok(value),
        Poll::Pending => Err(Error::State(
            "this call waits for the GPU, which a browser allows only inside gradwell::browser::run: \
             move it there, or use its _async form"
                .into(),
        )),
    }
}

#[cfg(feature = "jspi")]
pub use jspi::run;

#[cfg(feature = "jspi")]
#[allow(deprecated)] // That is how wasm-bindgen marks its support for JSPI as experimental.
mod jspi {
    use std::pin::Pin;
    use std::sync::Arc;
    use std::task::Wake;

    use js_sys::futures::{JsFuture, jspi_block_on_promise};
    use js_sys::{Function, Promise};
    use wasm_bindgen::prelude::*;

    use super::*;

    /// Runs `work`, in which any of the library's blocking calls may be made. Whenever one waits for the GPU, `work` is
    /// suspended and the page goes on.
    ///
    /// What `work` computes on the host does not yield, so the CPU backend and large files belong in a worker.
    pub async fn run<T: 'static>(work: impl FnOnce() -> T + 'static) -> T {
        let (sender, receiver) = futures_channel::oneshot::channel();
        let task = SuspendableTask(Box::new(move || _ = sender.send(work())));
        let ended = JsFuture::from(JsValue::from(task).unchecked_into::<ExportedTask>().start());
        // A trap, such as a panic's, goes on to the caller's JavaScript.
        ended.await.unwrap_or_else(|trap| wasm_bindgen::throw_val(trap));
        receiver.await.expect("a task that has ended has sent its result")
    }

    /// Work that is handed to JavaScript, only to be called back on a stack that can be suspended.
    #[wasm_bindgen(js_name = GradwellTask, private)]
    pub struct SuspendableTask(Box<dyn FnOnce()>);

    #[wasm_bindgen(js_class = GradwellTask)]
    impl SuspendableTask {
        #[wasm_bindgen(jspi)]
        pub fn start(self) {
            CAN_SUSPEND.set(true);
            (self.0)();
            CAN_SUSPEND.set(false);
        }
    }

    #[wasm_bindgen]
    extern "C" {
        /// A [`SuspendableTask`] as JavaScript sees it.
        type ExportedTask;

        #[wasm_bindgen(method)]
        fn start(this: &ExportedTask) -> Promise;
    }

    /// Resolves a promise when it is woken.
    struct Resolver(Function);

    impl Wake for Resolver {
        fn wake(self: Arc<Self>) {
            _ = self.0.call0(&JsValue::UNDEFINED);
        }
    }

    pub(super) fn suspend_until_ready<F: Future>(mut future: Pin<&mut F>) -> F::Output {
        loop {
            let mut resolver = None;
            let woken = Promise::new(&mut |resolve, _| resolver = Some(Resolver(resolve)));
            let waker =
                Waker::from(Arc::new(resolver.expect("a promise calls its executor at once")));
            if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                return value;
            }
            CAN_SUSPEND.set(false);
            jspi_block_on_promise(&woken).expect("the promise is never rejected");
            CAN_SUSPEND.set(true);
        }
    }
}
