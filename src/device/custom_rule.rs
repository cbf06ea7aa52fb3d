//! A caller's own update rule as a [`RuleKernel`].

use std::collections::BTreeSet;
use std::panic::RefUnwindSafe;
use std::sync::{Arc, Mutex, PoisonError};

use super::op::Statistics;
use super::{PackedHyper, RuleKernel, Source, StepContext, cpu};

/// The declaration that a caller's WGSL must have.
#[cfg(all(any(feature = "wgpu-30", feature = "wgpu-31"), not(target_family = "wasm")))]
pub(crate) const RULE_SIGNATURE: &str =
    "fn rule(x: f32, g: f32, state: ptr<function, State>, step: Step) -> f32";

impl RuleKernel {
    /// The kernel of `wgsl`, which defines the function `rule`. Hyperparameters past the eighth are left out.
    pub fn custom(
        wgsl: &str,
        moments: &'static [&'static str],
        hyperparameters: &[(&str, f64)],
    ) -> Self {
        let mut hyper = PackedHyper::default();
        hyper.iter_mut().zip(hyperparameters).for_each(|(to, (_, value))| *to = *value as f32);
        let names = Vec::from_iter(hyperparameters.iter().map(|(name, _)| *name));
        Self {
            source: intern(adapter(moments, &names)),
            callers_source: Some(intern(format!("{wgsl}\n"))),
            variant: 0,
            hyper,
            apply: None,
            measure: None,
            #[cfg(test)]
            hyper_layout: String::new(),
            moments,
            statistics: Statistics::None,
        }
    }

    pub fn is_custom(&self) -> bool {
        self.callers_source.is_some()
    }

    /// Gives a [`custom`](Self::custom) rule its form for the CPU.
    pub fn with_cpu<const MOMENTS: usize, U>(self, update: U) -> Self
    where
        U: Fn(f32, f32, &mut [f32; MOMENTS], &PackedHyper, StepContext) -> f32,
        U: Send + Sync + RefUnwindSafe + 'static,
    {
        Self { apply: Some(Arc::new(cpu::closure_rule(update))), ..self }
    }
}

/// The WGSL that declares `State` and `Step`, and wraps the caller's function as `shaders/common/rule.wgsl` asks.
fn adapter(moments: &[&str], hyperparameters: &[&str]) -> String {
    let list = |names: &[&str], item: &dyn Fn(usize, &str) -> String| -> String {
        names.iter().enumerate().map(|(index, name)| item(index, name)).collect()
    };
    let fields = |names| list(names, &|_, name| format!("{name}: f32, "));
    // WGSL has no empty struct.
    let or_unused = |names| if <[&str]>::is_empty(names) { &["unused"][..] } else { names };
    let lanes = list(&["x", "y", "z", "w"], &|_, lane| {
        let load = list(moments, &|index, name| format!("s.{name} = (*moments)[{index}].{lane}; "));
        let store =
            list(moments, &|index, name| format!("(*moments)[{index}].{lane} = s.{name}; "));
        format!("    {load}next.{lane} = rule(x.{lane}, g.{lane}, &s, c); {store}\n")
    });
    format!(
        "struct State {{ {state} }}
struct Hyper {{ {hyper} }}
struct Step {{ t: f32, lr: f32, {step} }}
alias Coefficients = Step;
fn prepare(h: Hyper, context: ptr<function, StepContext>) -> Step {{
    return Step((*context).t, (*context).lr, {values});
}}
fn update(x: vec4f, g: vec4f, moments: ptr<function, Moments>, h: Hyper, c: Step) -> vec4f {{
    var s: State;
    var next: vec4f;
{lanes}    return next;
}}
",
        state = fields(or_unused(moments)),
        hyper = fields(or_unused(hyperparameters)),
        step = fields(hyperparameters),
        values = list(hyperparameters, &|_, name| format!("h.{name}, ")),
    )
}

/// A source of this text, named by its hash. Each distinct text is kept for the life of the process, as its pipelines are
/// for that of their device.
fn intern(text: String) -> Source {
    static STRINGS: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut strings = STRINGS.lock().unwrap_or_else(PoisonError::into_inner);
    let mut keep = |string: String| {
        let kept = strings.get(string.as_str()).copied().unwrap_or_else(|| string.leak());
        strings.insert(kept);
        kept
    };
    let name = format!("custom::{:x}", xxhash_rust::xxh3::xxh3_128(text.as_bytes()));
    Source { name: keep(name), text: keep(text) }
}
