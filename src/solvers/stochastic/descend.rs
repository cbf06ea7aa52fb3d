//! The step of SGD, SAG, SAGA and SVRG: the twin of `shaders/steps/descend.wgsl`.

use bytemuck::{Pod, Zeroable};

use crate::Result;
use crate::device::op::{Op, board};
use crate::device::{Buffer, MapFormula, Site, Source, Stream, Values};
use crate::models::Stochastic;

/// x = prox(x − eta·(fresh·sum + G + pull));  G += commit·sum;  mean += share·(x − mean).
///
/// Where steps skip columns, G and the penalty are divided by each column's chance to be reached
/// (Leblond et al. 2017; Pedregosa et al. 2017).
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub(crate) struct Descend {
    pub eta: f32,
    /// A scalar of the board that multiplies `eta`.
    pub eta_slot: u32,
    pub fresh: f32,
    pub commit: f32,
    pub share: f32,
    pub lazy: u32,
}

impl Descend {
    pub fn new(eta: f64) -> Self {
        Self { eta: eta as f32, eta_slot: board::ONE as u32, fresh: 1.0, ..Self::zeroed() }
    }

    /// On a problem with a coupling, this is the linearised step of ADMM, and the multipliers follow.
    pub fn record(
        mut self,
        problem: &mut impl Stochastic,
        stream: &mut Stream,
        [x, sum]: [&Buffer; 2],
        [gradient, mean]: [Option<&Buffer>; 2],
    ) -> Result<()> {
        problem.spent().steps += 1;
        let (chances, coupling) = (problem.chances(), problem.coupling());
        self.eta /= 1.0 + self.eta * coupling.map_or(0.0, |coupling| coupling.curvature() as f32);
        let vectors = [Some(x), Some(sum), gradient, Some(problem.rates()), chances, mean]
            .map(|v| v.map(Buffer::all));
        let map = problem.space().map(Self { lazy: chances.is_some().into(), ..self }, &vectors);
        let map = coupling.into_iter().fold(problem.after_batch(map), |map, c| c.pulling(map));
        stream.record(Op::Map(map))?;
        coupling.map_or(Ok(()), |coupling| coupling.follow(stream, x, self.share.into()))
    }
}

impl MapFormula for Descend {
    const SOURCE: Source = wgsl!("steps/descend");
    const WRITTEN: u32 = 0b10_0101;

    #[inline(always)]
    fn apply(&self, v: &mut Values, site: &mut Site<'_>) -> [f32; 4] {
        let chance = if self.lazy != 0 { v[4] } else { 1.0 };
        let eta = self.eta * site.scalar(self.eta_slot) * v[3] / chance;
        v[0] = site.prox(v[0], chance * self.fresh * v[1] + v[2] + v[6], eta, 0).0;
        v[2] += self.commit * v[1];
        v[5] += self.share * (v[0] - v[5]);
        [0.0; 4]
    }
}
