//! Every contender under the same load, and our lead over the best rival of each kind.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::contenders::{CONTENDERS, Contender, Direction, Kind};
use crate::era::Era;
use crate::load::Call;
use crate::payload::{MB, Shape};
use crate::process::scratch;
use crate::report::{Goal, Scorecard, Table, Unit, print_heading};
use crate::rig::{IN_FLIGHT, Peers, Rig};
use crate::sampling::Effort;

/// Some rivals take a second or more to start or to carry a large result, and more samples would change no lead.
const TIME_LIMIT: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, PartialEq)]
enum Measure {
    Start,
    Median,
    Rate,
    CpuTime,
    LoadGeneratorCpuTime,
    EchoServerCpuTime,
    IdleMemory,
    LoadedMemory,
    Large(Shape, usize),
}

/// A contender between peers of one era.
#[derive(Clone, Copy)]
struct Entrant {
    contender: &'static Contender,
    era: Era,
    command: &'static str,
}

/// One measure of every entrant.
struct Figures(Measure, Vec<(Entrant, f64)>);

pub async fn run(effort: Effort) -> Result<()> {
    let (mut charted, mut svg) = (Vec::new(), String::new());
    for direction in Direction::BOTH {
        // Both eras take turns in the same rounds, since a modern figure may be compared with a legacy one.
        let results = measure(entrants(direction), effort).await?;
        for era in Era::BOTH {
            print_heading(&format!("`{}` beside its rivals, between {} peers", direction.verb(), era.name()));
            print_figures(&results, era);
            print_leads(&results, era)?;
        }
        let rates = results.iter().filter(|figures| figures.0 == Measure::Rate);
        charted.push((direction, rates.flat_map(|rates| rates.of(Era::Legacy)).collect()));
    }
    crate::chart::draw(&mut charted, &mut svg)?;
    let path = scratch() + "/speed.svg";
    std::fs::write(&path, svg)?;
    eprintln!("The chart is in {path}");
    Ok(())
}

fn entrants(direction: Direction) -> Vec<Entrant> {
    let enter = |contender: &'static Contender, era| {
        Some(Entrant { contender, era, command: contender.command(direction, era)? })
    };
    CONTENDERS.iter().flat_map(|contender| Era::BOTH.map(|era| enter(contender, era))).flatten().collect()
}

async fn measure(mut entrants: Vec<Entrant>, effort: Effort) -> Result<Vec<Figures>> {
    let limited = effort.with_time_limit(TIME_LIMIT);
    let starts = limited.interleave(&mut entrants, async |one| Ok(one.start().await?.start.as_secs_f64())).await?;

    let (mut rigs, mut idle, mut loaded) = (Vec::new(), Vec::new(), Vec::new());
    for entrant in &entrants {
        let mut rig = entrant.start().await?;
        idle.push(rig.resident_bytes()?);
        let warm_up = match entrant.contender.kind {
            Kind::Script => effort.warm_up,
            _ => effort.warm_up / 8,
        };
        rig.calls_a_second(IN_FLIGHT, warm_up).await?;
        loaded.push(rig.resident_bytes()?);
        rigs.push(rig);
    }
    let small = Call::small();
    let under_load = async |rig: &mut Rig| {
        let (run, cpu) = rig.run_with_cpu_time(&small, IN_FLIGHT, effort.slice).await?;
        Ok([run.calls_a_second(), cpu.bridge, cpu.load_generator, cpu.echo_server])
    };
    let [rates, bridge, load_generator, echo_server] = effort.interleave_several(&mut rigs, under_load).await?;
    let medians = effort.interleave(&mut rigs, async |rig| rig.median_seconds(&small, effort.slice).await).await?;
    let mut results = vec![
        (Measure::Start, starts),
        (Measure::IdleMemory, idle),
        (Measure::LoadedMemory, loaded),
        (Measure::Rate, rates),
        (Measure::CpuTime, bridge),
        (Measure::LoadGeneratorCpuTime, load_generator),
        (Measure::EchoServerCpuTime, echo_server),
        (Measure::Median, medians),
    ];

    let bytes = effort.scale(8 * MB);
    for shape in [Shape::Text, Shape::Rows] {
        let call = Call::fill(shape, bytes);
        let median = async |rig: &mut Rig| rig.median_seconds(&call, effort.slice / 3).await;
        results.push((Measure::Large(shape, bytes), limited.interleave(&mut rigs, median).await?));
    }
    let attribute = |(measure, figures)| Figures(measure, entrants.iter().copied().zip::<Vec<f64>>(figures).collect());
    Ok(results.into_iter().map(attribute).collect())
}

fn print_figures(results: &[Figures], era: Era) {
    let mut table = Table::new("", results[0].of(era).map(|(contender, _)| contender.name));
    for figures @ Figures(measure, _) in results {
        table.row(&measure.label(), figures.of(era).map(|(_, figure)| measure.unit().show(figure)));
    }
    table.print();
}

fn print_leads(results: &[Figures], era: Era) -> Result<()> {
    let mut card = Scorecard::new();
    for kind in [Kind::Script, Kind::Native, Kind::Bare] {
        for figures @ Figures(measure, _) in results {
            let Some(goal) = measure.goal(kind) else { continue };
            let (rival, lead) = figures.smallest_lead(kind, era).context("there is nobody to compare")?;
            let relation = if kind == Kind::Bare { "share of the" } else { "lead over" };
            let note = if rival.era == era { "" } else { " between legacy peers" };
            card.add(
                &format!("{}: {relation} {}{note}", measure.label(), rival.contender.name),
                Unit::Ratio,
                lead,
                goal,
            );
        }
    }
    card.print();
    Ok(())
}

impl Entrant {
    async fn start(&self) -> Result<Rig> {
        Rig::start_at(self.command, Peers::of(self.era), self.contender.address.clone()).await
    }
}

impl Figures {
    fn of(&self, era: Era) -> impl Iterator<Item = (&'static Contender, f64)> {
        self.1.iter().filter(move |(one, _)| one.era == era).map(|&(one, figure)| (one.contender, figure))
    }

    /// Our lead in an era over the best of a kind. If none of that kind carries the era, their legacy figures count.
    fn smallest_lead(&self, kind: Kind, era: Era) -> Option<(Entrant, f64)> {
        let (_, ours) = self.of(era).find(|(one, _)| one.kind == Kind::Ours)?;
        let best_in = |era| {
            let rivals = self.1.iter().filter(|(one, _)| one.contender.kind == kind && one.era == era);
            rivals.map(|&(one, theirs)| (one, self.0.lead(ours, theirs))).min_by(|(_, a), (_, b)| a.total_cmp(b))
        };
        best_in(era).or_else(|| best_in(Era::Legacy))
    }
}

impl Measure {
    fn label(self) -> String {
        let size = |bytes| Unit::Bytes.show(bytes as f64);
        match self {
            Self::Start => "Start to first answer".to_owned(),
            Self::Median => "Median call".to_owned(),
            Self::Rate => format!("Calls a second, {IN_FLIGHT} in flight"),
            Self::CpuTime => "CPU time per call".to_owned(),
            Self::LoadGeneratorCpuTime => "The load generator's CPU time per call".to_owned(),
            Self::EchoServerCpuTime => "The echo server's CPU time per call".to_owned(),
            Self::IdleMemory => "Memory after the first answer".to_owned(),
            Self::LoadedMemory => "Memory under load".to_owned(),
            Self::Large(Shape::Text, bytes) => format!("{} result, one string", size(bytes)),
            Self::Large(Shape::Rows, bytes) => format!("{} result, structured", size(bytes)),
        }
    }

    fn unit(self) -> Unit {
        match self {
            Self::Start | Self::Median | Self::Large(..) => Unit::Seconds,
            Self::CpuTime | Self::LoadGeneratorCpuTime | Self::EchoServerCpuTime => Unit::Seconds,
            Self::Rate => Unit::Count,
            Self::IdleMemory | Self::LoadedMemory => Unit::Bytes,
        }
    }

    /// How many times better we are. Below 1, they are better.
    fn lead(self, ours: f64, theirs: f64) -> f64 {
        if self == Self::Rate { ours / theirs } else { theirs / ours }
    }

    /// The lead to reach over the best of a kind, or `None` where the two are not compared.
    fn goal(self, kind: Kind) -> Option<Goal> {
        let (script, native) = match self {
            Self::Start => (10.0, 1.0),
            Self::Median => (3.0, 1.5),
            Self::Rate => (10.0, 2.0),
            Self::CpuTime => (15.0, 4.0),
            Self::LoadGeneratorCpuTime | Self::EchoServerCpuTime => return None,
            Self::Large(..) => (2.0, 1.0),
            Self::IdleMemory | Self::LoadedMemory => (3.0, 1.0 / 1.5),
        };
        match kind {
            Kind::Script => Some(Goal::AtLeast(script)),
            Kind::Native => Some(Goal::AtLeast(native)),
            Kind::Bare if self == Self::Rate => Some(Goal::None),
            Kind::Bare | Kind::Ours => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn legacy_figures_stand_in_only_for_a_kind_with_no_modern_ones() {
        let entrant = |kind, era| {
            let contender = CONTENDERS.iter().find(|one| one.kind == kind).unwrap();
            Entrant { contender, era, command: "" }
        };
        let rates = [
            (Kind::Ours, Era::Legacy, 100.0),
            (Kind::Ours, Era::Modern, 80.0),
            (Kind::Native, Era::Legacy, 10.0),
            (Kind::Native, Era::Legacy, 40.0),
            (Kind::Script, Era::Legacy, 20.0),
            (Kind::Script, Era::Modern, 8.0),
        ];
        let figures = Figures(Measure::Rate, rates.map(|(kind, era, rate)| (entrant(kind, era), rate)).to_vec());
        let lead = |kind, era| figures.smallest_lead(kind, era).map(|(rival, lead)| (rival.era, lead));
        assert_eq!(lead(Kind::Native, Era::Legacy), Some((Era::Legacy, 2.5)));
        assert_eq!(lead(Kind::Native, Era::Modern), Some((Era::Legacy, 2.0)));
        assert_eq!(lead(Kind::Script, Era::Modern), Some((Era::Modern, 10.0)));
    }
}
