//! Checks the WGSL of a caller's own rule, and reports a mistake by its line.

use std::error::Error as _;

use super::super::wgpu::naga;
use super::super::wgpu::naga::keywords::wgsl::BUILTIN_IDENTIFIERS;
use super::super::wgpu::naga::valid::{Capabilities, Validator};
use crate::device::custom_rule::RULE_SIGNATURE;
use crate::device::{RuleKernel, Source};
use crate::{Error, Result};

/// Checks a caller's rule apart from any kernel, so that it cannot use the kernel's buffers.
pub(in super::super) fn check_rule(rule: &RuleKernel) -> Result<()> {
    let Some(callers) = rule.callers_source else { return Ok(()) };
    // The caller's source comes last, so that what it leaves unfinished does not run on into ours.
    let text = [wgsl!("common/rule").text, rule.source.text, callers.text].concat();
    let module = check(&text, callers)?;
    let variables = &module.global_variables;
    let variable = variables.iter().next().map(|(handle, _)| variables.get_span(handle));
    if variable.is_some() || !module.entry_points.is_empty() {
        let reason = "a rule may declare no global variable and no entry point";
        return Err(mistake(&text, callers, Vec::from_iter(variable), reason.into()));
    }
    Ok(())
}

/// Parses and validates `text`, which holds the caller's source.
pub(super) fn check(text: &str, callers: Source) -> Result<naga::Module> {
    let module = naga::front::wgsl::parse_str(text).map_err(|error| {
        let spans = error.labels().map(|(span, _)| span).collect();
        mistake(text, callers, spans, error.message().into())
    })?;
    // Whether the device has a feature is for wgpu to say.
    let mut validator = Validator::new(Default::default(), Capabilities::all());
    validator.validate(&module).map_err(|error| {
        // The causes and the spans both run from the whole function to the part at fault.
        let cause =
            std::iter::successors(error.as_inner().source(), |&cause| cause.source()).last();
        let spans =
            Vec::from_iter(error.spans().map(|(span, _)| *span)).into_iter().rev().collect();
        mistake(text, callers, spans, cause.unwrap_or(error.as_inner()).to_string())
    })?;
    Ok(module)
}

/// The error at the first of `spans` that lies in the caller's source. If none does, they have hidden a built-in from the
/// kernel, or the call of their function failed.
fn mistake(text: &str, callers: Source, spans: Vec<naga::Span>, reason: String) -> Error {
    let start = text.rfind(callers.text).unwrap_or(0);
    let mut offsets =
        spans.into_iter().filter_map(|span| span.to_range()?.start.checked_sub(start));
    let found = offsets.find(|&offset| offset <= callers.text.len());
    let (offset, reason) = match (found, hidden_builtin(callers.text)) {
        (Some(offset), _) => (offset.min(callers.text.trim_end().len()), reason),
        (None, Some((offset, name))) => {
            (offset, format!("`{name}` hides the built-in of that name ({reason})"))
        }
        (None, None) => {
            let declaration = callers.text.find("fn rule").unwrap_or(0);
            (declaration, format!("it must define `{RULE_SIGNATURE}` ({reason})"))
        }
    };
    Error::Wgsl { line: callers.text[..offset].matches('\n').count() as u64 + 1, reason }
}

/// The offset and the name of the first function or constant that has a built-in's name.
fn hidden_builtin(wgsl: &str) -> Option<(usize, &str)> {
    let declarations =
        ["fn ", "const "].into_iter().flat_map(|keyword| wgsl.match_indices(keyword));
    let named = declarations.filter_map(|(offset, keyword)| {
        let rest = wgsl[offset + keyword.len()..].trim_start();
        Some((
            offset,
            rest.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next()?,
        ))
    });
    named.filter(|(_, name)| BUILTIN_IDENTIFIERS.contains(name)).min()
}
