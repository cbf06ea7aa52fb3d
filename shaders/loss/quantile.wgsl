// The pinball loss of the quantile `cap`, rounded over a width `gamma`.

fn loss_terms(z: f32, k: u32, label: f32, summary: RowSummary) -> LossTerms {
    let low = -args.cap * args.gamma;
    let high = (1.0 - args.cap) * args.gamma;
    let alpha = clamp(z, low, high) / args.gamma;
    let curvature = select(0.0, 1.0 / args.gamma, z > low && z < high);
    return LossTerms(alpha * (z - 0.5 * args.gamma * alpha), alpha, curvature);
}

fn dual_step(z: f32, label: f32, alpha: f32, q: f32) -> f32 {
    return clamp(alpha + (z - args.gamma * alpha) / (args.gamma + q), -args.cap, 1.0 - args.cap);
}
