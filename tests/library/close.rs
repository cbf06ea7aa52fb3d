/// Within 1e-5, relative to max(1, |wanted|). A NaN fails.
#[track_caller]
pub fn assert_close<W: Copy + Into<f64>>(found: &[f32], wanted: &[W]) {
    assert_eq!(found.len(), wanted.len());
    for (index, (&found, &wanted)) in found.iter().zip(wanted).enumerate() {
        let wanted: f64 = wanted.into();
        let near = (f64::from(found) - wanted).abs() <= 1e-5 * wanted.abs().max(1.0);
        assert!(near, "value {index} is {found}, not {wanted}");
    }
}

/// The error's message, which must hold every one of `words`.
#[track_caller]
pub fn assert_names<T>(result: gradwell::Result<T>, words: &[&str]) -> gradwell::Error {
    let Err(error) = result else { panic!("no error, where one with {words:?} was due") };
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{words:?} in: {error}");
    error
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    0.5 * (values[(values.len() - 1) / 2] + values[values.len() / 2])
}
