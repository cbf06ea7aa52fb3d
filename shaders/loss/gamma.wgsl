// Half the gamma deviance.

fn loss_terms(z: f32, k: u32, label: f32, summary: RowSummary) -> LossTerms {
    let terms = exp_terms(-z);
    return LossTerms(terms.loss, -terms.derivative, terms.curvature);
}
