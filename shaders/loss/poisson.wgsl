// Half the Poisson deviance. The label is the target.

fn loss_terms(z: f32, k: u32, label: f32, summary: RowSummary) -> LossTerms {
    let terms = exp_terms(z);
    if label == 0.0 {
        return LossTerms(terms.curvature, terms.curvature, terms.curvature);
    }
    return LossTerms(label * terms.loss, label * terms.derivative, label * terms.curvature);
}
