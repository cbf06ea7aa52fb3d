//! Training a network, on both backends.

use gradwell::ndarray::{Array1, Array2, array};
use gradwell::*;

use crate::close::{assert_close, assert_names};
use crate::rig::DEVICES;

fn features(rows: usize) -> Array2<f32> {
    let blob = |row: usize, column: usize| if row % 3 == column { 3.0 } else { 0.0 };
    Array2::from_shape_fn((rows, 5), |(row, column)| {
        blob(row, column) + ((row * row + 31 * column) as f32).sin()
    })
}

/// Three classes that lie well apart.
pub fn blobs(rows: usize) -> Dataset {
    Dataset::classes(features(rows), (0..rows).map(|row| row % 3)).unwrap()
}

fn flat(fit: &Fit) -> Vec<f32> {
    fit.model().weights().layers().flat_map(|(w, b)| w.into_iter().chain(b)).copied().collect()
}

#[test]
fn a_seed_gives_the_same_bits_and_the_same_batches_on_both_backends() {
    let (data, mlp) =
        (blobs(203), Mlp::new(&[20, 9]).activation(Activation::Gelu).batch(32).epochs(3));
    let fits = DEVICES.each_ref().map(|device| {
        let fit = |seed| mlp.clone().seed(seed).train(device, &data).unwrap();
        assert_eq!(flat(&fit(1)), flat(&fit(1)));
        assert_ne!(flat(&fit(1)), flat(&fit(2)));
        fit(1)
    });
    assert_close(&flat(&fits[1]), &flat(&fits[0]));
}

#[test]
fn an_observer_reads_the_model_that_a_shorter_run_gives() {
    let (data, mlp) = (blobs(90), Mlp::new(&[6]).batch(30));
    for device in DEVICES.iter() {
        let mut seen = None;
        let observe = |progress: &Progress<'_>| {
            if progress.steps() == 6 {
                seen = Some(progress.model().unwrap());
            }
            std::ops::ControlFlow::Continue(())
        };
        let watched = mlp.clone().epochs(4).train_with(device, &data, observe).unwrap();
        let [shorter, unwatched] =
            [2, 4].map(|epochs| mlp.clone().epochs(epochs).train(device, &data).unwrap());
        assert_eq!(seen.unwrap().weights(), shorter.model().weights());
        assert_eq!(flat(&watched), flat(&unwatched));
    }
}

/// A step of SGD at a rate of 1 gives the gradient, from which the host's optimizer steps each tensor in PyTorch's layout.
#[test]
fn whole_tensor_rules_take_each_layers_weights_and_biases_apart() {
    let data = blobs(30);
    let first = Mlp::new(&[7, 6]).activation(Activation::Tanh).standardize(false).epochs(1);
    let first = first.train(&DEVICES[0], &data).unwrap();
    let one_step = |device, rule: Rule| {
        let mlp = Mlp::from_model(first.model().clone()).standardize(false).batch(30).epochs(1);
        flat(&mlp.rule(rule).train(device, &data).unwrap())
    };
    let descended = one_step(&DEVICES[0], Sgd::new(1.0).into());
    let gradient = Vec::from_iter(flat(&first).iter().zip(descended).map(|(x, next)| x - next));
    for (name, output) in [("lamb", &[3, 6][..]), ("adafactor", &[3, 6]), ("muon", &[18])] {
        let rule = Rule::named(name).unwrap().lr(0.01);
        let mut optimizer = host::Optimizer::new(rule.clone()).unwrap();
        let (mut wanted, mut end) = (flat(&first), 0);
        for shape in [&[7, 5][..], &[7], &[6, 7], &[6], output, &[3]] {
            let range = end..end + shape.iter().product::<usize>();
            end = range.end;
            let id = optimizer.add_shaped(shape).unwrap();
            optimizer
                .step([host::Tensor::new(id, &mut wanted[range.clone()], &gradient[range])])
                .unwrap();
        }
        DEVICES.iter().for_each(|device| assert_close(&one_step(device, rule.clone()), &wanted));
    }
}

#[test]
fn a_schedule_free_run_returns_its_average() {
    let mlp = Mlp::new(&[4]).standardize(false).batch(30).epochs(2);
    for device in DEVICES.iter() {
        let weights = |mlp: Mlp| flat(&mlp.train(device, &blobs(30)).unwrap());
        // The first step leaves x = y = z. So for two steps, whatever β₁ is, z follows Adam with no momentum and x is its mean.
        let [low, high] = [0.2, 0.9].map(|beta1| {
            weights(mlp.clone().rule(ScheduleFreeAdamW::new(0.1).betas((beta1, 0.999))))
        });
        let averaged = Recipe::new(Adam::new(0.1).betas((0.0, 0.999))).average(Average::uniform());
        assert_close(&low, &high);
        assert_close(&high, &weights(mlp.clone().rule(averaged)));
    }
}

#[test]
fn the_cpu_backends_bits_do_not_depend_on_its_threads() {
    let (data, mlp) = (blobs(600), Mlp::new(&[300, 300]).batch(300).epochs(1));
    let mlp = mlp.rule(Recipe::new(Adam::default()).clip_norm(0.1));
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| flat(&mlp.train(&Device::cpu(), &data).unwrap()))
    });
    assert_eq!(one, three);
}

#[test]
fn a_step_takes_two_dispatches_and_three_for_each_wide_layer_and_nothing_else() {
    // The first layer's input needs no gradient, which spares one.
    for (hidden, each) in
        [(&[][..], 2), (&[16], 2), (&[128, 8, 8], 2), (&[130, 8], 4), (&[130, 130], 7)]
    {
        let run = |rows, epochs| {
            let mlp = Mlp::new(hidden).batch(4).epochs(epochs);
            mlp.train(&Device::gpu().unwrap(), &blobs(rows)).unwrap().report().counters()
        };
        let (short, long) = (run(402, 3), run(402, 5));
        let (extra, steps) = (long.since(&short), 2 * 101);
        assert_eq!(extra.dispatches, each * steps, "{hidden:?}");
        assert_eq!((extra.allocations, extra.bind_groups, extra.readbacks), (0, 0, 2));
        assert!(extra.submits <= 8, "{extra:?}");
        // The row order and the kernels' arguments go up, and the data never again.
        assert!(
            extra.bytes_uploaded <= 2 * 4 * 402 + 256 * (extra.dispatches + 2 * steps),
            "{extra:?}"
        );
        assert_eq!(run(402, 1).readbacks, 2);
    }
}

#[test]
fn the_saved_weights_take_raw_features_and_give_raw_values() {
    let plain = features(240);
    let x = &plain * &array![1000.0, 0.001, 1.0, 0.0, 5.0] + &array![5000.0, 0.0, -40.0, 7.0, 0.0];
    let y = plain.dot(&array![
        [3000.0, 10.0],
        [-2000.0, 500.0],
        [0.0, 1000.0],
        [0.0, 0.0],
        [500.0, 0.0]
    ]) + 90_000.0;
    let data = Dataset::values(x.view(), y.view()).unwrap();
    for (device, loss) in
        DEVICES.iter().flat_map(|device| [(device, Loss::Square), (device, Loss::Huber)])
    {
        let recipe = Recipe::new(Sgd::new(0.2)).schedule(Schedule::cosine(400, 0.0));
        let fit = Mlp::new(&[]).loss(loss).rule(recipe).epochs(100).train(device, &data).unwrap();
        let (weight, bias) = fit.model().weights().layers().next().unwrap();
        let errors = x.mapv(f64::from).dot(&weight.t().mapv(f64::from)) + bias.mapv(f64::from)
            - y.mapv(f64::from);
        let rmse = errors.pow2().mean().unwrap().sqrt();
        assert!(rmse < 5.0, "{loss}: {rmse}");
        assert!((fit.model().rmse(device, &data).unwrap() - rmse).abs() < 0.05);
        assert_eq!(weight.column(3), array![0.0, 0.0], "a constant feature has no weight");

        let rough = Mlp::new(&[6]).loss(loss).epochs(1).train(device, &data).unwrap();
        let errors =
            (&rough.model().predict(device, x.view()).unwrap().scores() - &y).mapv(f64::from);
        let point =
            |e: f64| if loss == Loss::Huber && e.abs() > 1.0 { e.abs() - 0.5 } else { 0.5 * e * e };
        assert_close(&[rough.objective() as f32], &[errors.mapv(point).sum() / 240.0]);
    }
}

#[test]
fn a_weight_counts_as_so_many_copies_of_its_row() {
    let weighted = Dataset::classes(array![[1.0], [2.0], [9.0]], [0, 1, 1])
        .unwrap()
        .weighted(&[3.0, 1.0, 0.0])
        .unwrap();
    let repeated = Dataset::classes(array![[1.0], [1.0], [1.0], [2.0]], [0, 0, 0, 1]).unwrap();
    for device in &*DEVICES {
        let mlp = Mlp::new(&[4]).rule(Sgd::new(0.1)).standardize(false).epochs(5);
        let [a, b] = [&weighted, &repeated].map(|data| mlp.train(device, data).unwrap());
        assert_close(&flat(&a), &flat(&b));
        assert_close(&[a.objective() as f32], &[b.objective()]);
    }
}

#[test]
fn early_stopping_returns_the_weights_of_the_best_epoch() {
    let noise =
        Dataset::classes(features(90), (0..90_u64).map(|row| row * row * row % 7 % 2)).unwrap();
    for device in &*DEVICES {
        for recipe in [
            Recipe::new(Adam::new(0.02)),
            Recipe::new(Adam::new(0.02)).average(Average::exponential(0.5)),
        ] {
            let mlp = Mlp::new(&[32]).rule(recipe).batch(16).seed(3);
            let fit = mlp.clone().epochs(500).early_stopping(0.3, 4).train(device, &noise).unwrap();
            let (report, best) = (fit.report(), fit.report().best_epoch().unwrap());
            assert_eq!(report.epochs(), best + 4);
            assert!(
                report
                    .validation_losses()
                    .iter()
                    .all(|&loss| loss >= report.validation_losses()[best - 1])
            );
            let (kept, _) = noise.split(0.3, 3).unwrap();
            assert_eq!(flat(&fit), flat(&mlp.epochs(best).train(device, &kept).unwrap()));
        }
    }
}

#[test]
fn an_averaged_run_returns_the_mean_of_its_steps() {
    let (data, mlp) = (blobs(30), Mlp::new(&[4]).standardize(false));
    for device in &*DEVICES {
        let after = |epochs| {
            Array1::from(flat(
                &mlp.clone().rule(Sgd::new(0.1)).epochs(epochs).train(device, &data).unwrap(),
            ))
        };
        let averaged =
            mlp.clone().rule(Recipe::new(Sgd::new(0.1)).average(Average::tail(1))).epochs(3);
        assert_close(
            &flat(&averaged.train(device, &data).unwrap()),
            &((after(2) + after(3)) / 2.0).to_vec(),
        );
    }
}

#[test]
fn a_saved_model_is_a_starting_point() {
    let (data, path) = (blobs(60), tempfile::NamedTempFile::new().unwrap());
    for device in &*DEVICES {
        let mlp = Mlp::new(&[7]).activation(Activation::Tanh).rule(Sgd::new(0.3));
        mlp.clone().epochs(3).train(device, &data).unwrap().model().save(&path).unwrap();
        let resumed = Mlp::from_model(Model::load(&path).unwrap()).rule(Sgd::new(0.3)).epochs(2);
        assert_close(
            &flat(&resumed.train(device, &data).unwrap()),
            &flat(&mlp.epochs(5).train(device, &data).unwrap()),
        );
        let renamed = Dataset::classes(features(3), ["a", "b", "c"]).unwrap();
        assert_names(resumed.train(device, &renamed), &["classes"]);
    }
}

#[test]
fn a_diverging_run_names_its_epoch() {
    let values = Dataset::values(features(64), features(64)).unwrap();
    for device in &*DEVICES {
        // ReLU would turn the NaNs into zeros, and Adam's huge steps keep the loss finite.
        for (data, rule) in [
            (&values, Rule::from(Sgd::new(1e4))),
            (&blobs(64), Sgd::new(1e30).into()),
            (&blobs(64), Adam::new(1e4).into()),
        ] {
            let failure = Mlp::new(&[8, 8]).rule(rule).batch(8).train(device, data).unwrap_err();
            assert!(matches!(failure, Error::Diverged { epoch: 1, .. }), "{failure}");
        }
        let last_step = Mlp::new(&[8]).rule(Sgd::new(1e30)).epochs(1).train(device, &values);
        assert_names(last_step, &["diverged in epoch 1"]);
    }
}

#[test]
fn bad_data_and_settings_are_named() {
    let (device, data) = (Device::cpu(), blobs(9));
    assert_names(Dataset::classes(features(3), [0, 1]), &["3 rows", "2 labels"]);
    assert_names(Dataset::classes(features(0), [0; 0]), &["no rows"]);
    assert_names(
        Dataset::classes(array![[1.0], [f32::NAN]], [0, 1]),
        &["feature 0 of row 1", "NaN"],
    );
    assert_names(Dataset::classes(features(2), [0.0, f32::NAN]), &["label of row 1"]);
    assert_names(Dataset::values(features(2), array![0.0, f32::INFINITY]), &["target 0 of row 1"]);
    assert_names(data.clone().weighted(&[-1.0; 9]), &["weight of row 0"]);
    assert_names(data.clone().weighted(&[0.0; 9]), &["zero"]);
    let cases = [
        (Mlp::new(&[0]), "hidden width"),
        (Mlp::new(&[1 << 20, 1 << 20]), "limit"),
        (Mlp::new(&[4]).batch(0), "batch"),
        (Mlp::new(&[4]).epochs(0), "epochs"),
        (Mlp::new(&[4]).rule(Adam::new(0.0)), "lr"),
        (Mlp::new(&[4]).loss(Loss::Square), "classes"),
        (Mlp::new(&[4]).activations(&[Activation::Relu; 2]), "activations"),
        (Mlp::new(&[4]).early_stopping(1.0, 3), "fraction"),
    ];
    for (mlp, cause) in cases {
        assert!(assert_names(mlp.train(&device, &data), &[cause]).is_bad_input());
    }
    assert_names(
        Mlp::new(&[4]).train(&device, &Dataset::classes(features(2), [7, 7]).unwrap()),
        &["two classes"],
    );
    let model = Mlp::new(&[4]).train(&device, &data).unwrap().into_model();
    assert_names(model.predict(&device, array![[1.0]]), &["5 features"]);
    assert_eq!(model.predict(&device, features(0)).unwrap().scores().dim(), (0, 3));
}

#[test]
fn every_kernel_matches_its_cpu_twin() {
    for outcome in diagnostics::check(&DEVICES[1]).map(Result::unwrap) {
        assert!(outcome.passed, "{outcome:?}");
    }
}

#[test]
fn mixed_precision_follows_f32_to_three_digits() {
    let (x, [cpu, gpu]) = (features(200), &*DEVICES);
    // Targets and weights far from 1 would leave f16's range, were the deltas not scaled to them.
    let far = Dataset::values(x.clone(), 1e7 * &x.column(0)).unwrap();
    let weights: Vec<_> = (0..200).map(|row| if row == 7 { 1e4 } else { 1.0 }).collect();
    let cases = [
        (blobs(200), Loss::Softmax),
        (blobs(200).weighted(&weights).unwrap(), Loss::Softmax),
        (far.clone(), Loss::Square),
        (far, Loss::Huber),
    ];
    for ((data, loss), hidden) in cases.iter().zip([&[20, 9][..], &[140, 9], &[270, 131], &[16]]) {
        let mlp = Mlp::new(hidden)
            .activation(Activation::Tanh)
            .loss(*loss)
            .rule(Sgd::new(0.05))
            .epochs(2);
        let mixed = mlp.clone().precision(Precision::Mixed);
        let [single, half, again] = [&mlp, &mixed, &mixed].map(|mlp| mlp.train(gpu, data).unwrap());
        assert_eq!(flat(&half), flat(&again));
        assert_ne!(flat(&half), flat(&single));
        assert!((half.objective() / single.objective() - 1.0).abs() < 5e-3, "{loss}, {hidden:?}");
        assert_eq!(flat(&mixed.train(cpu, data).unwrap()), flat(&mlp.train(cpu, data).unwrap()));
    }
}

#[test]
fn mixed_precision_names_what_it_cannot_hold() {
    let (mixed, gpu) = (Mlp::new(&[8]).precision(Precision::Mixed).epochs(1), &DEVICES[1]);
    let large = Dataset::classes(1e5 * features(30), (0..30).map(|row| row % 3)).unwrap();
    mixed.train(gpu, &large).unwrap();
    let raw = mixed.clone().standardize(false).train(gpu, &large).unwrap_err().to_string();
    assert!(raw.contains("feature 0") && raw.contains("f16"), "{raw}");
    let solved = mixed.solver(Solver::lbfgs()).train(gpu, &blobs(30)).unwrap_err().to_string();
    assert!(solved.contains("mixed is for rules"), "{solved}");

    // Hidden sums of 1e5 are finite in f32, and tanh would hide that they are not in f16.
    let layers = [
        (Array2::from_elem((4, 5), 1e5), Array1::zeros(4)),
        (Array2::ones((3, 4)), Array1::zeros(3)),
    ];
    let steep =
        Mlp::from_weights(Weights::new(layers).unwrap()).activation(Activation::Tanh).epochs(1);
    steep.train(gpu, &blobs(30)).unwrap();
    let overflowed =
        steep.precision(Precision::Mixed).train(gpu, &blobs(30)).unwrap_err().to_string();
    assert!(overflowed.contains("not finite") && overflowed.contains("65,504"), "{overflowed}");
}
