// Past this exponent the function goes on as a straight line, so that a line search's trial stays finite.
const MAX_EXPONENT = 40.0;

// exp(e) − 1 − e and its derivatives, without cancellation near zero.
fn exp_terms(error: f32) -> LossTerms {
    let e = min(error, MAX_EXPONENT);
    let power = select(exp(max(e, -87.0)), 0.0, e < -87.0);
    if abs(e) >= 0.35 {
        return LossTerms(power * (1.0 + as_written(error - e)) - 1.0 - error, power - 1.0, power);
    }
    let tail = 1.0 / 120.0 + e * (1.0 / 720.0 + e * (1.0 / 5040.0 + e / 40320.0));
    let series = e * e * (0.5 + e * (1.0 / 6.0 + e * (1.0 / 24.0 + e * tail)));
    return LossTerms(series, e + series, power);
}
