//! Results as JavaScript's objects.

use gradwell::ndarray::ArrayView2;
use gradwell::{Device, Model, Report};
use js_sys::{Float32Array, Object, Reflect, Uint8Array};
use serde::Serialize;
use serde_json::json;
use wasm_bindgen::prelude::*;

use crate::data::Split;
use crate::failure::Result;

/// Maps become plain objects, and `None` becomes `null`.
pub fn to_js(value: &impl Serialize) -> JsValue {
    value.serialize(&serde_wasm_bindgen::Serializer::json_compatible()).expect("plain data")
}

/// Adds a field that JSON has no form for, such as a typed array.
pub fn with_field(object: JsValue, name: &str, value: impl Into<JsValue>) -> JsValue {
    Reflect::set(&object, &name.into(), &value.into()).expect("it is an object");
    object
}

/// A matrix's rows, end to end.
fn floats(matrix: ArrayView2<'_, f32>) -> Float32Array {
    Float32Array::from(&Vec::from_iter(matrix.iter().copied())[..])
}

pub fn model(model: &Model) -> JsValue {
    let columns = model.columns();
    let description = json!({
        "loss": model.loss().to_string(),
        "widths": model.weights().widths(),
        "features": model.features(),
        "featureNames": (!columns.is_empty()).then(|| model.feature_names()),
        "labels": model.labels(),
        "columns": columns,
        "intercepts": model.is_linear().then(|| model.weights().biases_f64()[0].to_vec()),
    });
    let layer = model.weights().layers().next().filter(|_| model.is_linear());
    let weights = layer.map_or(JsValue::NULL, |(weights, _)| floats(weights).into());
    with_field(
        with_field(to_js(&description), "weights", weights),
        "bytes",
        Uint8Array::from(&model.to_bytes()[..]),
    )
}

pub fn metrics(metrics: &gradwell::Metrics) -> serde_json::Value {
    json!({
        "accuracy": metrics.accuracy,
        "auc": metrics.auc,
        "logLoss": metrics.log_loss,
        "classes": metrics.classes,
        "rmse": metrics.rmse,
        "r2": metrics.r2,
        "loss": metrics.loss,
    })
}

/// What every run gives, with the fields of `extra`.
pub fn fit(
    device: &Device,
    fitted: &Model,
    report: &Report,
    split: &Split,
    extra: serde_json::Value,
) -> Result<JsValue> {
    let scores = split.test.as_ref().map(|test| fitted.metrics(device, test)).transpose()?;
    let common = to_js(&json!({
        "rows": split.training.rows(),
        "testRows": split.test.as_ref().map_or(0, |test| test.rows()),
        "metrics": scores.as_ref().map(metrics),
        "losses": report.losses(),
        "epochs": report.epochs(),
        "steps": report.steps(),
        "seconds": report.seconds(),
    }));
    let all =
        Object::assign(common.unchecked_ref::<Object>(), to_js(&extra).unchecked_ref::<Object>());
    Ok(with_field(all.into(), "model", model(fitted)))
}
