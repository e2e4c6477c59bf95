//! Solves a system of linear equations by LU decomposition with partial pivoting.

use frame::{Random, checksum, measure};

const SIZE: usize = 400;

pub fn run() {
    let mut random = Random::default();
    let mut vector = || Vec::from_iter((0..SIZE).map(|_| random.fraction() - 0.5));
    let matrix = Vec::from_iter((0..SIZE).map(|_| vector()));
    let expected = vector();
    let product = Vec::from_iter(matrix.iter().map(|row| dot(row, &expected)));

    let work = |(): &mut ()| solve(matrix.clone(), product.clone());
    measure("lu", &mut (), work, |(), solution| {
        assert!((0..SIZE).all(|i| (solution[i] - expected[i]).abs() < 1e-9));
        checksum(solution.into_iter().map(f64::to_bits))
    });
}

fn solve(mut rows: Vec<Vec<f64>>, mut vector: Vec<f64>) -> Vec<f64> {
    // Leaves L below the diagonal, and U on and above it.
    for k in 0..SIZE {
        let largest = (k..SIZE).max_by(|&a, &b| rows[a][k].abs().total_cmp(&rows[b][k].abs()));
        let largest = largest.expect("row k remains");
        rows.swap(k, largest);
        vector.swap(k, largest);

        let (done, below) = rows.split_at_mut(k + 1);
        let pivot = &done[k];
        for row in below {
            let factor = row[k] / pivot[k];
            row[k] = factor;
            for (entry, above) in row[k + 1..].iter_mut().zip(&pivot[k + 1..]) {
                *entry -= factor * above;
            }
        }
    }

    for (i, row) in rows.iter().enumerate() {
        vector[i] -= dot(&row[..i], &vector[..i]);
    }
    for (i, row) in rows.iter().enumerate().rev() {
        vector[i] = (vector[i] - dot(&row[i + 1..], &vector[i + 1..])) / row[i];
    }
    vector
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
