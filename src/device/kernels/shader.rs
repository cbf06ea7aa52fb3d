//! A shader as files to join, and the numbers that specialise it.

use super::table::TableEntry;
use super::{FastPath, GRID_WIDTH, Target};
use crate::device::op::Map;
use crate::device::{RuleKernel, Source};

/// The text and the specialisation of one compute shader, whose entry point is `main`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shader {
    pub sources: Vec<Source>,
    pub overrides: Vec<(&'static str, u32)>,
    /// Numbers that size arrays in registers or in a struct, which an override may not.
    constants: Vec<(&'static str, u32)>,
    /// Whether its writable storage is declared `@coherent`.
    is_coherent: bool,
    /// The optional feature that the shader uses, whose self-test the driver must have passed.
    pub fast_path: Option<FastPath>,
    /// The one of its sources that a caller wrote.
    pub callers_source: Option<Source>,
}

impl Shader {
    /// The files that every kernel starts with, then `sources`.
    pub(super) fn new(sources: &[Source]) -> Self {
        Self {
            sources: [&[wgsl!("common/grid"), wgsl!("common/math")], sources].concat(),
            overrides: vec![("GRID_WIDTH", GRID_WIDTH as u32)],
            constants: Vec::new(),
            is_coherent: false,
            fast_path: None,
            callers_source: None,
        }
    }

    /// A shader whose `sources` can call `team_sum` of `common/reduce.wgsl`.
    pub(super) fn with_team_sum(sources: &[Source], target: Target) -> Self {
        let shader = |exchange| Self::new(&[&[wgsl!("common/reduce"), exchange], sources].concat());
        match target.capabilities.min_subgroup_size.min(target.tiles.max_shuffle_threads) {
            1 => shader(wgsl!("common/exchange_shared")).with("REACH", 16),
            reach => Self {
                fast_path: Some(FastPath::Subgroups),
                ..shader(wgsl!("common/exchange_shuffled")).with("REACH", reach)
            },
        }
    }

    /// Puts a file that enables a fast path's extensions before all others.
    pub(super) fn enabling(mut self, fast_path: FastPath, source: Source) -> Self {
        self.sources.insert(0, source);
        Self { fast_path: Some(fast_path), ..self }
    }

    /// Adds an update rule, with the declarations that it needs.
    pub(super) fn with_rule(mut self, rule: &RuleKernel) -> Self {
        self.sources.extend([wgsl!("common/rule"), rule.source].iter().chain(&rule.callers_source));
        Self { callers_source: rule.callers_source, ..self }
            .with("MOMENTS", rule.moments.len())
            .with("VARIANT", rule.variant as usize)
    }

    /// Adds the search of a lookup table whose entries are `E`s.
    pub(super) fn with_table<E: TableEntry>(mut self) -> Self {
        self.sources.extend([wgsl!("common/table"), E::WGSL]);
        self.with_constant("ENTRY_WORDS", size_of::<E>() / 4)
    }

    /// Sets a WGSL `override`.
    pub(super) fn with(mut self, name: &'static str, value: usize) -> Self {
        self.overrides.push((name, value as u32));
        self
    }

    pub(super) fn with_all(self, overrides: &[(&'static str, usize)]) -> Self {
        overrides.iter().fold(self, |shader, &(name, value)| shader.with(name, value))
    }

    pub(super) fn with_constant(mut self, name: &'static str, value: usize) -> Self {
        self.constants.push((name, value as u32));
        self
    }

    pub(super) fn coherent(self, is_coherent: bool) -> Self {
        Self { is_coherent, ..self }
    }

    pub fn text(&self) -> String {
        const WRITABLE: &str = "var<storage, read_write>";
        // A declaration that two parts of a shader need is given once.
        let is_first =
            |&(index, source): &(usize, &Source)| !self.sources[..index].contains(source);
        let mut text: String = self
            .sources
            .iter()
            .enumerate()
            .filter(is_first)
            .map(|(_, source)| source.text)
            .collect();
        text.extend(
            self.constants.iter().map(|(name, value)| format!("const {name} = {value}u;\n")),
        );
        if self.is_coherent {
            text.replace(WRITABLE, &format!("@coherent {WRITABLE}"))
        } else {
            text
        }
    }

    /// The text for a browser. The standard requires a directive for subgroups, which naga rejects.
    #[cfg(any(target_family = "wasm", test))]
    pub fn standard_text(&self) -> String {
        let directive =
            if self.fast_path == Some(FastPath::Subgroups) { "enable subgroups;\n" } else { "" };
        [directive, &self.text()].concat()
    }

    /// The file that has its entry point.
    pub fn main_file(&self) -> &'static str {
        let main = self.sources.iter().find(|source| source.text.contains("fn main("));
        main.map_or("", |source| source.name.trim_start_matches("kernels/"))
    }

    pub fn label(&self) -> String {
        Vec::from_iter(self.files()).join(" + ")
    }

    /// The names of its sources that are files, and not declarations from Rust.
    pub fn files(&self) -> impl Iterator<Item = &'static str> {
        self.sources.iter().map(|source| source.name).filter(|name| !name.contains("::"))
    }

    /// Adds the formula of a map, with its declarations.
    pub(super) fn with_formula(mut self, map: &Map<'_>) -> Self {
        let formula = map.kernel.shader;
        self.sources.extend([wgsl!("common/prox"), wgsl!("common/apply_formula")]);
        self.sources.extend(formula.declarations.iter().chain(formula.sources));
        self.constants
            .extend(formula.bindings.iter().map(|&(name, binding)| (name, binding as u32)));
        self.with("BOUND", map.bound_mask())
            .with("WRITTEN", map.bound_mask() & formula.written as usize)
    }
}
