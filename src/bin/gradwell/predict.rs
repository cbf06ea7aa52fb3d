//! `gradwell predict`.

use std::io::{BufWriter, Write, stdout};
use std::path::PathBuf;

use anyhow::Result;
use gradwell::Model;

use crate::reading::Reading;
use crate::{Global, escape, output};

#[derive(clap::Args)]
pub struct Arguments {
    /// A model saved by `train --out`
    model: PathBuf,
    /// The rows, with labels or without, in any format that `train` reads
    data: PathBuf,
    /// Print the raw outputs, separated by commas
    #[arg(long)]
    scores: bool,
    #[command(flatten)]
    reading: Reading,
}

#[derive(serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Answer<'a> {
    Labels(Vec<&'a str>),
    Scores(Vec<Vec<f32>>),
}

pub fn run(arguments: &Arguments, global: &Global) -> Result<()> {
    let model = Model::load(&arguments.model)?;
    let features = arguments
        .reading
        .reader(model.loss())
        .memory_map(global.device_memory.is_some())
        .read_features(&arguments.data, &model)?;
    let predictions = model.predict(&global.open()?, features)?;
    let answer = match predictions.labels().filter(|_| !arguments.scores) {
        Some(labels) => Answer::Labels(labels),
        None => Answer::Scores(predictions.scores().outer_iter().map(|row| row.to_vec()).collect()),
    };
    if global.json {
        return output::json(&answer);
    }
    let mut out = BufWriter::new(stdout().lock());
    match answer {
        Answer::Labels(labels) => {
            labels.iter().try_for_each(|label| writeln!(out, "{}", escape::cell(label)))?;
        }
        Answer::Scores(rows) => rows.iter().try_for_each(|row| {
            writeln!(out, "{}", row.iter().map(f32::to_string).collect::<Vec<_>>().join(","))
        })?,
    }
    Ok(out.flush()?)
}
