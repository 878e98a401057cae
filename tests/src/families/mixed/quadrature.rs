//! An adaptive rule that integrates one variable out of a posterior. Nested calls integrate several.

/// Nodes this far below the peak in log mass are left out.
const DEPTH: f64 = 30.0;
/// The first spacing of the nodes, before the map by sinh.
const SPACING: f64 = 0.3;
/// The nodes are about evenly spaced within this many widths of the peak.
const CORE: f64 = 3.0;
/// A rule that needs more halvings than this is not converging.
const MOST_HALVINGS: usize = 8;

/// The mean and variance of one quantity.
#[derive(Clone, Copy, Debug)]
pub struct Moments {
    pub mean: f64,
    pub variance: f64,
}

/// The posterior given some variables: their log density up to a constant, and the quantities' moments.
pub struct Slice {
    pub log_mass: f64,
    pub moments: Vec<Moments>,
}

impl Slice {
    /// Whether the log masses differ by less than `tolerance`, and each mean and sd by less than so many sds. A
    /// long tail can carry a variance while it has next to no mass.
    fn is_near(&self, other: &Self, tolerance: f64) -> bool {
        let is_near = |(a, b): (&Moments, &Moments)| {
            let sd = a.variance.sqrt();
            (a.mean - b.mean).abs().max((sd - b.variance.sqrt()).abs()) < tolerance * sd
        };
        (self.log_mass - other.log_mass).abs() < tolerance
            && self.moments.iter().zip(&other.moments).all(is_near)
    }
}

/// Integrates over a variable on the real line, by the trapezoid rule in t, where x = peak + scale · sinh t.
///
/// The spacing is halved until the result moves by less than `tolerance`. The error falls geometrically with the
/// number of nodes, so it is then far smaller. `start` and `width` are guesses at the peak and its width.
pub fn integrate(start: f64, width: f64, tolerance: f64, slice_at: impl Fn(f64) -> Slice) -> Slice {
    let (peak, width) = find_peak(start, width, |x| slice_at(x).log_mass);
    let scale = CORE * width;
    let node = |t: f64| {
        let slice = slice_at(peak + scale * t.sinh());
        Slice { log_mass: slice.log_mass + (scale * t.cosh()).ln(), ..slice }
    };
    let mut nodes = vec![node(0.0)];
    let top = nodes[0].log_mass;
    let [low, high] = [-SPACING, SPACING].map(|step| {
        let mut t = 0.0;
        loop {
            t += step;
            let next = node(t);
            if next.log_mass.is_nan() || next.log_mass < top - DEPTH {
                return t;
            }
            nodes.push(next);
        }
    });
    let mut spacing = SPACING;
    let mut whole = mix(&nodes, spacing);
    for _ in 0..MOST_HALVINGS {
        let cells = ((high - low) / spacing).round() as usize;
        nodes.extend((0..cells).map(|cell| node(low + (cell as f64 + 0.5) * spacing)));
        spacing /= 2.0;
        let coarser = std::mem::replace(&mut whole, mix(&nodes, spacing));
        if whole.is_near(&coarser, tolerance) {
            return whole;
        }
    }
    panic!("the quadrature about {peak} did not converge")
}

/// Climbs to within a width of a peak, and gives its place and width. No width is over 1.
fn find_peak(start: f64, width: f64, log_mass: impl Fn(f64) -> f64) -> (f64, f64) {
    let (mut x, mut step, mut here) = (start, width, log_mass(start));
    loop {
        let (left, right) = (log_mass(x - step), log_mass(x + step));
        let bend = 2.0 * here - left - right;
        if left.max(right) > here {
            (x, here) = if left > right { (x - step, left) } else { (x + step, right) };
            step = (1.5 * step).min(1.0);
        } else if bend > 4.0 {
            step /= bend.sqrt().min(8.0);
        } else {
            return (x, (step / bend.sqrt()).min(1.0));
        }
    }
}

/// The mixture of nodes that each stand for `spacing`.
fn mix(nodes: &[Slice], spacing: f64) -> Slice {
    let top = nodes.iter().map(|node| node.log_mass).fold(f64::NEG_INFINITY, f64::max);
    let weights: Vec<_> = nodes.iter().map(|node| (node.log_mass - top).exp()).collect();
    let total: f64 = weights.iter().sum();
    let moments = |index: usize| {
        let parts = || nodes.iter().map(|node| node.moments[index]).zip(&weights);
        let mean = parts().map(|(part, weight)| weight * part.mean).sum::<f64>() / total;
        let squares = parts().map(|(part, weight)| weight * (part.variance + (part.mean - mean).powi(2)));
        Moments { mean, variance: squares.sum::<f64>() / total }
    };
    Slice {
        log_mass: top + (total * spacing).ln(),
        moments: (0..nodes[0].moments.len()).map(moments).collect(),
    }
}
