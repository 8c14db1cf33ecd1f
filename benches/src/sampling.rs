//! How much is measured, and in which order.

use std::time::{Duration, Instant};

use anyhow::Result;

#[derive(Clone, Copy)]
pub struct Effort {
    pub rounds: usize,
    /// How long one sample of repeated calls lasts.
    pub slice: Duration,
    /// Load before a script is sampled. Node's rate climbs for about this long.
    pub warm_up: Duration,
    /// A subject whose counted samples have taken this long gets no more turns.
    time_limit: Duration,
    divisor: usize,
}

impl Effort {
    pub const FULL: Self = Self {
        rounds: 5,
        slice: Duration::from_millis(300),
        warm_up: Duration::from_secs(8),
        time_limit: Duration::MAX,
        divisor: 1,
    };
    pub const QUICK: Self = Self {
        rounds: 1,
        slice: Duration::from_millis(50),
        warm_up: Duration::from_millis(100),
        divisor: 10,
        ..Self::FULL
    };

    pub fn with_rounds(self, rounds: usize) -> Self {
        Self { rounds, ..self }
    }

    pub fn with_time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// A size or count, as this run uses it.
    pub fn scale(self, full: usize) -> usize {
        full / self.divisor
    }

    /// Samples the subjects in turn, and gives each one's median.
    pub async fn interleave<T>(
        self,
        subjects: &mut [T],
        sample: impl AsyncFnMut(&mut T) -> Result<f64>,
    ) -> Result<Vec<f64>> {
        Ok(self.samples(subjects, sample).await?.into_iter().map(median).collect())
    }

    /// The same for a sample that gives several figures: for each figure, each subject's median.
    pub async fn interleave_several<T, const N: usize>(
        self,
        subjects: &mut [T],
        sample: impl AsyncFnMut(&mut T) -> Result<[f64; N]>,
    ) -> Result<[Vec<f64>; N]> {
        let samples = self.samples(subjects, sample).await?;
        let medians =
            |index| samples.iter().map(move |own| median(own.iter().map(|all: &[f64; N]| all[index]).collect()));
        Ok(std::array::from_fn(|index: usize| medians(index).collect()))
    }

    /// Taking turns spreads the machine's drift over all of them, and each round begins with
    /// another subject. An extra first round fills caches and buffers, and is not counted.
    async fn samples<T, S>(
        self,
        subjects: &mut [T],
        mut sample: impl AsyncFnMut(&mut T) -> Result<S>,
    ) -> Result<Vec<Vec<S>>> {
        let mut samples = Vec::from_iter(subjects.iter().map(|_| Vec::new()));
        let mut spent = vec![Duration::ZERO; subjects.len()];
        for round in 0..=self.rounds {
            for turn in 0..subjects.len() {
                let index = (round + turn) % subjects.len();
                if spent[index] > self.time_limit {
                    continue;
                }
                let began = Instant::now();
                let figure = sample(&mut subjects[index]).await?;
                if round > 0 {
                    samples[index].push(figure);
                    spent[index] += began.elapsed();
                }
            }
        }
        Ok(samples)
    }
}

/// Of an even number of figures, the lower middle one.
pub fn median(mut figures: Vec<f64>) -> f64 {
    let middle = (figures.len() - 1) / 2;
    *figures.select_nth_unstable_by(middle, f64::total_cmp).1
}
