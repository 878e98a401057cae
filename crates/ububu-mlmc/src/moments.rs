use ububu_core::flat;
use ububu_core::ndarray::ArrayRef2;

/// Streaming central moments of each output, up to the third, and the co-moments of some pairs of outputs.
#[derive(Clone, Debug)]
pub struct Moments {
    pub(crate) count: u64,
    pub(crate) means: Vec<f64>,
    /// Σ (D − mean)².
    pub(crate) squares: Vec<f64>,
    /// Σ (D − mean)³.
    pub(crate) cubes: Vec<f64>,
    /// Σ (A − mean)(B − mean), for each pair.
    pub(crate) products: Vec<f64>,
}

impl Moments {
    /// The moments of the rows of `replicas`.
    pub fn of(replicas: &ArrayRef2<f64>, pairs: &[(usize, usize)]) -> Self {
        let (count, outputs) = replicas.dim();
        let rows = || flat(replicas).chunks_exact(outputs.max(1));
        let mut means = vec![0.0; outputs];
        rows().for_each(|row| means.iter_mut().zip(row).for_each(|(sum, value)| *sum += value));
        means.iter_mut().for_each(|mean| *mean /= count.max(1) as f64);
        let (mut squares, mut cubes, mut products) =
            (vec![0.0; outputs], vec![0.0; outputs], vec![0.0; pairs.len()]);
        for row in rows() {
            for (((square, cube), value), mean) in squares.iter_mut().zip(&mut cubes).zip(row).zip(&means) {
                *square += (value - mean).powi(2);
                *cube += (value - mean).powi(3);
            }
            for (product, &(a, b)) in products.iter_mut().zip(pairs) {
                *product += (row[a] - means[a]) * (row[b] - means[b]);
            }
        }
        Self { count: count as u64, means, squares, cubes, products }
    }

    /// Takes in the replicas of `other`, which has the same outputs and `pairs`.
    pub fn merge(&mut self, other: &Self, pairs: &[(usize, usize)]) {
        let total = (self.count + other.count).max(1) as f64;
        let (own, new) = (self.count as f64 / total, other.count as f64 / total);
        let overlap = total * own * new;
        for (index, &(a, b)) in pairs.iter().enumerate() {
            let gaps = (other.means[a] - self.means[a]) * (other.means[b] - self.means[b]);
            self.products[index] += other.products[index] + overlap * gaps;
        }
        for i in 0..self.means.len() {
            let gap = other.means[i] - self.means[i];
            self.cubes[i] += other.cubes[i]
                + overlap * (own - new) * gap.powi(3)
                + 3.0 * gap * (own * other.squares[i] - new * self.squares[i]);
            self.squares[i] += other.squares[i] + overlap * gap * gap;
            self.means[i] += new * gap;
        }
        self.count += other.count;
    }

    /// The number of replicas.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The mean of an output.
    pub fn mean(&self, output: usize) -> f64 {
        self.means[output]
    }

    /// The sample variance of an output, which is 0 for fewer than two replicas.
    pub fn variance(&self, output: usize) -> f64 {
        self.squares[output] / self.degrees_of_freedom()
    }

    /// The mean of an output's square.
    pub fn mean_square(&self, output: usize) -> f64 {
        self.squares[output] / self.count.max(1) as f64 + self.means[output].powi(2)
    }

    pub(crate) fn degrees_of_freedom(&self) -> f64 {
        (self.count as f64 - 1.0).max(1.0)
    }

    /// Σ D² and Σ D³ about the mean.
    pub(crate) fn central_sums(&self, output: usize) -> (f64, f64) {
        (self.squares[output], self.cubes[output])
    }

    /// Σ AB about the means.
    pub(crate) fn central_product(&self, pair: usize) -> f64 {
        self.products[pair]
    }
}
