// The coefficients are known beforehand.
fn coefficient(row: u32, product: f32, leads: bool) -> f32 {
    return coefficients[row];
}
