use ububu_core::ndarray::{Array2, Axis, array, aview1};
use ububu_core::{Density, Error, ModelError, Potential, Reference, Stream, Target, Whitened};

use crate::reference::{factor, random, unwhitened};
use crate::{assert_close, normals};

#[test]
fn whitening_follows_the_chain_rule_as_blocks_grow_and_shrink() {
    let quartic = Density::new(5, |x, gradient| {
        gradient.iter_mut().zip(x).for_each(|(gradient, x)| *gradient = -0.04 * x.powi(3));
        -0.01 * x.iter().map(|x| x.powi(4)).sum::<f64>()
    });
    let mut stream = Stream::from_seed(1);
    let reference = random(&mut stream, (3, 2)).0;
    let mut potential = Whitened::new(&quartic, &reference);
    for width in [2, 16, 0, 1, 7] {
        let z = normals(&mut stream, width, 5);
        let (mut gradients, mut energies) = (Array2::zeros(z.dim()), vec![0.0; width]);
        potential.evaluate(&z, &mut gradients, Some(&mut energies)).unwrap();
        let x = unwhitened(&reference, &z);
        assert_close(&gradients, &(0.04 * x.powi(3)).dot(&factor(&reference)));
        let expected = 0.01 * x.powi(4).sum_axis(Axis(1));
        assert_close(&aview1(&energies).insert_axis(Axis(0)), &expected.insert_axis(Axis(0)));
    }
    assert_eq!((potential.evaluations(), potential.outside()), (26, 0));
}

#[test]
fn a_point_outside_the_support_is_counted_and_spoils_no_other() {
    // The first coordinate is the log density and the second its gradient.
    let echo = Density::new(2, |x, gradient| {
        gradient.fill(1.0 / x[1]);
        x[0].ln()
    });
    let reference = Reference::dense(vec![0.0; 2], &Array2::eye(2)).unwrap();
    let mut potential = Whitened::new(&echo, &reference);
    let z = array![[0.0, 1.0], [1.0, 2.0], [-1.0, 1.0], [1.0, 0.0]];
    let (mut gradients, mut energies) = (Array2::zeros(z.dim()), [0.0; 4]);
    potential.evaluate(&z, &mut gradients, Some(&mut energies)).unwrap();
    assert_eq!(energies, [f64::INFINITY, 0.0, f64::INFINITY, 0.0]);
    assert_eq!(gradients, array![[0.0, 0.0], [-0.5, -0.5], [0.0, 0.0], [0.0, 0.0]]);
    // A boundary shows even when only gradients are wanted.
    potential.evaluate(&z, &mut gradients, None).unwrap();
    assert_eq!(potential.outside(), 6);
}

#[test]
fn a_model_error_comes_back_with_its_text() {
    struct Failing;
    impl Target for Failing {
        fn dim(&self) -> usize {
            1
        }
        fn log_density(&self, _: &[f64], _: &mut [f64]) -> Result<f64, ModelError> {
            Err("the solver diverged".into())
        }
    }
    let reference = Reference::standard(1);
    let result = Whitened::new(&Failing, &reference).evaluate(&array![[0.0]], &mut array![[0.0]], None);
    assert!(matches!(result, Err(Error::Model(cause)) if cause.to_string() == "the solver diverged"));
}
