//! What the command's help and the manual's tables say of the losses, the penalties and the solvers.

use crate::loss::Predicts;
use crate::solvers::{
    ACCELERATED, FTRL, OnGeneral, OnLinear, Penalties, RULE, SOLVERS, SolverSpec,
};
use crate::{Acceleration, Loss, Sampling, penalty};

/// The names of the losses that a linear model, or else a network, takes: those for classes, then those for values.
pub fn describe_losses(is_linear: bool) -> String {
    let names = |for_classes: bool| {
        let offered = Loss::ALL.iter().filter(|loss| match is_linear {
            true => loss.spec().margin_kernel.is_some(),
            false => loss.spec().network_kernel.is_some(),
        });
        let names = offered.filter(|loss| loss.takes_classes() == for_classes).map(Loss::to_string);
        Vec::from_iter(names).join(", ")
    };
    format!("For classes: {}. For values: {}", names(true), names(false))
}

/// The losses that a linear model takes.
pub fn losses() -> impl Iterator<Item = Loss> {
    Loss::for_linear_models()
}

/// The names of the solvers that `compare` runs by default.
pub fn compared_solvers() -> impl Iterator<Item = &'static str> {
    SOLVERS.iter().filter(|spec| spec.is_compared).map(|spec| spec.name)
}

/// The names of the solvers that train networks.
pub fn network_solvers() -> impl Iterator<Item = &'static str> {
    SOLVERS.iter().filter(|spec| !matches!(spec.general, OnGeneral::Refused)).map(|spec| spec.name)
}

/// The manual's tables in Markdown, each with its name.
pub fn manual_tables() -> [(&'static str, String); 3] {
    let penalties = penalty::REGISTRY
        .iter()
        .map(|spec| [spec.name, spec.usage, spec.formula].map(String::from));
    let methods = SOLVERS
        .iter()
        .chain(&[&RULE, &FTRL])
        .filter(|spec| !matches!(spec.linear, OnLinear::Auto))
        .map(|spec| solver_row(spec))
        .collect::<Vec<_>>();
    let accelerated = ACCELERATED.iter().map(|named| {
        let [_, _, _, penalties, sampling, ..] =
            solver_row(&SolverSpec { needs_ridge: false, ..*named.inner });
        let (source, memory, rate) = match named.acceleration {
            Acceleration::Catalyst => {
                ("Lin, Mairal and Harchaoui 2015", "n", "1 + √(κ/n), times log κ")
            }
            Acceleration::Nonlinear => (
                "Scieur, d'Aspremont and Bach 2016",
                "n; 6d on the host",
                "as `svrg`, and faster near the minimum",
            ),
        };
        [
            format!("`{}`", named.name),
            source.into(),
            "smooth".into(),
            penalties,
            sampling,
            memory.into(),
            rate.into(),
        ]
    });
    let solver_columns = ["solver", "source", "losses", "penalties", "sampling", "memory", "rate"];
    [
        (
            "losses",
            table(
                ["loss", "formula", "predicts", "models"],
                Loss::ALL.iter().copied().map(loss_row),
            ),
        ),
        ("penalties", table(["penalty", "set by", "formula"], penalties)),
        ("solvers", table(solver_columns, methods.into_iter().chain(accelerated))),
    ]
}

fn loss_row(loss: Loss) -> [String; 4] {
    let predicts = match loss.spec().predicts {
        Predicts::Values => "values",
        Predicts::TwoClasses => "two classes",
        Predicts::Classes => "classes",
        Predicts::Labels => "labels",
    };
    let models = match (loss.spec().margin_kernel, loss.spec().network_kernel) {
        (Some(_), Some(_)) => "linear, network",
        (Some(_), None) => "linear",
        (None, _) => "network",
    };
    [&format!("`{loss}`"), loss.spec().formula, predicts, models].map(String::from)
}

fn solver_row(spec: &SolverSpec) -> [String; 7] {
    let name = if spec.name.contains(' ') { spec.name.into() } else { format!("`{}`", spec.name) };
    let losses = match spec.linear {
        OnLinear::Refused(_) => "a network's",
        _ if spec.takes_any_loss && spec.takes_log_link => "any, log link",
        _ if spec.takes_any_loss => "any",
        _ if spec.takes_log_link => "smooth, log link",
        _ if !spec.takes_softmax => "smooth, but not softmax",
        OnLinear::Auto | OnLinear::FullGradient(_) | OnLinear::Stochastic(..) => "smooth",
    };
    let penalties = match spec.penalties {
        Penalties::Ridge => "L2",
        Penalties::ElasticNet => "L1, L2",
        Penalties::PerWeight => "L1, L2, bounds",
        Penalties::Simple => "simple",
        Penalties::SimpleWithFactors => "simple, factors",
        Penalties::Split | Penalties::SplitNorms => "split",
        Penalties::SimpleOrNorms => "split; simple with a corner",
    };
    let penalties = format!("{penalties}{}", if spec.needs_ridge { ", with l2 > 0" } else { "" });
    let sampling = spec.samplings().iter().map(|sampling| match sampling {
        Sampling::WithoutReplacement => "without",
        Sampling::WithReplacement => "with",
        Sampling::Cyclic => "cyclic",
    });
    let (manual, sampling) = (spec.manual, Vec::from_iter(sampling).join(", "));
    [
        name,
        manual.source.into(),
        losses.into(),
        penalties,
        sampling,
        manual.memory.into(),
        manual.rate.into(),
    ]
}

fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| {
        format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
    };
    line(header.map(String::from)) + &"|---".repeat(N) + "|\n" + &String::from_iter(rows.map(line))
}
