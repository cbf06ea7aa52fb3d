//! Whatever opens is also used. The runs are those of the fixtures.
#![no_main]

use gradwell::ndarray::array;
use gradwell::{Adam, Dataset, Loss, Mlp, Model, Problem, Solver, Weights, host};
use gradwell_fuzz::{CPU, file};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (path, x) = (file("stored", bytes), array![[1.5, -2.0], [0.0, 0.25], [3.0, 40.0]]);
    let _ = Weights::load(&path);
    let _ = Model::load(&path).and_then(|model| model.predict(&CPU, x.view()));

    let mut adam = host::Optimizer::new(Adam::new(0.1)).unwrap();
    let id = adam.add(1).unwrap();
    let _ = adam
        .load(&path)
        .and_then(|()| adam.step([host::Tensor::new(id, &mut [1.0][..], &[1.0][..])]));

    let data = Dataset::classes(x, ["b", "a", "b"]).unwrap();
    let _ = Mlp::new(&[3]).rule(Adam::new(0.1)).epochs(3).resume(&path).train(&CPU, &data);

    let data = Dataset::values(array![[1.0], [2.0], [3.0], [4.0]], array![2.0, 1.0, 4.0, 3.0]);
    let problem = Problem::new(&data.unwrap(), Loss::Square).intercept(false).l2(0.5);
    let _ = problem.solve(&CPU, Solver::saga().epochs(5).resume(&path));
});
