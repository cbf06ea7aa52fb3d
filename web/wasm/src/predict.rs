//! Using a saved model.

use gradwell::Device;
use gradwell::ndarray::ArrayView2;
use js_sys::Float64Array;
use serde_json::json;
use wasm_bindgen::JsValue;

use crate::failure::Result;
use crate::host::Job;
use crate::output::{self, to_js, with_field};

/// A row of a file that can get no prediction keeps its place, with no label and with NaN for its numbers.
pub fn predict(device: &Device, job: &Job) -> Result<JsValue> {
    let model = job.read_model()?;
    let (features, places) = job.data().features_for(&model)?;
    let places = places.unwrap_or_else(|| (0..features.rows()).map(Some).collect());
    let predictions = model.predict(device, features)?;
    let in_place = |found: ArrayView2<'_, f64>| {
        let row = |&place: &Option<usize>| {
            (0..found.ncols()).map(move |column| place.map_or(f64::NAN, |row| found[[row, column]]))
        };
        Float64Array::from(&Vec::from_iter(places.iter().flat_map(row))[..])
    };
    let labels = predictions
        .labels()
        .map(|labels| Vec::from_iter(places.iter().map(|&place| Some(labels[place?]))));
    let result = to_js(
        &json!({"rows": places.len(), "outputs": predictions.scores().ncols(), "labels": labels}),
    );
    let probabilities =
        predictions.probabilities().map_or(JsValue::NULL, |found| in_place(found.view()).into());
    let result = with_field(result, "probabilities", probabilities);
    Ok(with_field(result, "scores", in_place(predictions.scores_f64().view())))
}

pub fn evaluate(device: &Device, job: &Job) -> Result<JsValue> {
    let model = job.read_model()?;
    let data = job.data().test_set(&model)?;
    Ok(to_js(&output::metrics(&model.metrics(device, &data)?)))
}
