//! Learners that learn from whole episodes.
//!
//! Their policy is fixed, so all lanes can play episode after episode ahead of their updates. Each lane then computes the
//! returns of its finished episodes on its own, and all lanes learn from their first visits together.

use super::SLICE;
use super::apply::update_slots;
use super::block::{Block, Trainer, sample_outcomes};
use crate::engine::learner::episode::{FIRST_VISIT, first_visit_returns};
use crate::engine::learner::model::{END, LearnerModel};
use crate::engine::learner::row::ROW;
use crate::engine::learner::rule::Learner;
use crate::num::{Aligned, Integer, LaneAddresses, Lanes, Mask, U32Lanes, random, set_bits};

/// In each lane a slot, and its reward or its return.
#[derive(Clone, Copy)]
struct Visit<L: Lanes> {
    slot: U32Lanes<L::Isa>,
    amount: L,
}

/// Each step records an *arrival*: the length of its episode so far. With this bit set, the episode is over, and the
/// arrival is the row to which its last step led.
const OVER: u32 = 1 << 31;

/// Which of one lane's episodes are yet to be learned from.
#[derive(Clone, Default)]
struct Backlog {
    /// The tick at which the first of them began.
    first: usize,
    /// The tick after each one that is over, latest first.
    ends: Vec<usize>,
    /// For each episode that is being learned from: the number of visits, and of the run's steps, up to its end.
    totals: Vec<(u32, u64)>,
}

/// The steps that a block has taken, and what it is learning from them.
pub(super) struct Trajectories<L: Lanes> {
    /// The number of each lane's episode, from 1.
    episode: U32Lanes<L::Isa>,
    /// By lane and row: the number of the last episode that was there, and the slot that the policy takes.
    rows: LaneAddresses<L::Isa, Aligned<u32>>,
    firsts: U32Lanes<L::Isa>,
    /// By tick, for so many `ticks`.
    steps: Vec<Visit<L>>,
    arrivals: Vec<U32Lanes<L::Isa>>,
    ticks: usize,
    /// The lanes, as bits, that have ended an episode since they last learned.
    ended: u64,
    backlogs: Vec<Backlog>,
    /// The first visits to learn, and how many each lane has.
    visits: Vec<Visit<L>>,
    count: U32Lanes<L::Isa>,
}

impl<L: Lanes> Trajectories<L> {
    pub fn new(block: &Block<L>, model: &LearnerModel<L::Float>) -> Self {
        let (isa, width, rows) = (block.isa(), block.busy.count_ones() as usize, model.actions.len());
        let none = U32Lanes::splat(isa, 0);
        let mut new = Self {
            episode: none,
            rows: LaneAddresses::at_zeros(isa, 2 * (width * rows + 1), 1),
            firsts: U32Lanes::counting(isa).at_most(width as u32).times(none.constant(2 * rows as u32)),
            steps: Vec::new(),
            arrivals: Vec::new(),
            ticks: 0,
            ended: 0,
            backlogs: vec![Backlog::default(); L::LANES],
            visits: Vec::new(),
            count: none,
        };
        (0..L::LANES).for_each(|lane| new.restart(block, lane, model));
        new
    }

    /// Takes the policy of the run that has just begun in `lane` from its table.
    fn restart(&mut self, block: &Block<L>, lane: usize, model: &LearnerModel<L::Float>) {
        self.episode.set_lane(lane, 1);
        self.count.set_lane(lane, 0);
        self.backlogs[lane].first = self.ticks;
        self.backlogs[lane].ends.clear();
        if block.busy >> lane & 1 == 0 {
            return;
        }
        let (table, rows) = (block.tables.of(lane), &mut self.rows[self.firsts.lane(lane) as usize..]);
        if model.width == 1 {
            return rows[..2 * model.actions.len()].fill(0);
        }
        for &row in &model.rows {
            rows[2 * (row as usize / ROW)..][..2].copy_from_slice(&[0, row + model.greedy(table, row)]);
        }
    }

    #[inline(always)]
    fn point_at(&mut self, state: U32Lanes<L::Isa>) {
        self.rows.point_at(self.firsts.plus(state >> 1));
    }

    /// Lists the episodes that `lane` has ended, by going from each one's length to the end of the one before.
    fn find_ends(&mut self, lane: usize) {
        let (Backlog { first, ends, .. }, mut tick) = (&mut self.backlogs[lane], self.ticks);
        while tick > *first {
            let arrival = self.arrivals[tick - 1].lane(lane);
            ends.extend((arrival >= OVER).then_some(tick));
            tick -= if arrival >= OVER { 1 } else { arrival as usize };
        }
    }

    /// Forgets the steps that none of the `busy` lanes needs, once that is most of them.
    fn trim(&mut self, busy: u64) {
        let unneeded = set_bits(busy).map(|lane| self.backlogs[lane].first).min().unwrap_or(0);
        if 2 * unneeded >= self.ticks {
            self.steps.copy_within(unneeded..self.ticks, 0);
            self.arrivals.copy_within(unneeded..self.ticks, 0);
            self.ticks -= unneeded;
            set_bits(busy).for_each(|lane| self.backlogs[lane].first -= unneeded);
        }
    }
}

pub(super) fn slice<A: Learner, L: Lanes>(
    blocks: &mut [Block<L>],
    played: &mut [Trajectories<L>],
    trainer: &mut Trainer<L>,
) {
    play(blocks, played, trainer.model);
    // Learning takes as long for one lane as for all, so it waits until every lane has something to learn.
    if blocks.iter().zip(&*played).any(|(block, played)| block.busy & !played.ended != 0) {
        return;
    }
    for (block, played) in blocks.iter().zip(&mut *played) {
        set_bits(block.busy).for_each(|lane| played.find_ends(lane));
        played.ended = block.busy;
    }
    while played.iter().any(|played| played.ended != 0) {
        learn::<A, L>(blocks, played, trainer);
    }
    blocks.iter().zip(played).for_each(|(block, played)| played.trim(block.busy));
}

fn play<L: Lanes>(blocks: &mut [Block<L>], played: &mut [Trajectories<L>], model: &LearnerModel<L::Float>) {
    let draws_starts = model.only_start().is_none();
    accelerated!(L, blocks[0].isa(), {
        for (block, played) in blocks.iter().zip(&mut *played) {
            let room = played.ticks + SLICE as usize;
            if played.steps.len() < room {
                played.steps.resize(room, Visit::idle(block.isa()));
                played.arrivals.resize(room, block.episode.state);
            }
            played.point_at(block.episode.state);
        }
        for _ in 0..SLICE {
            for (block, Trajectories { rows, episode, .. }) in blocks.iter_mut().zip(&mut *played) {
                let last_visit = rows.gather_words(0);
                let taken = if model.width == 1 { block.episode.state } else { rows.gather_words(1) };
                rows.scatter(
                    #[inline(always)]
                    |lane| episode.lane(lane),
                );
                block.update.slot = taken.plus_where(!last_visit.equals(*episode), FIRST_VISIT);
                block.sampler.outcome_word = random::next_word(&mut block.actor.stream);
                block.sampler.begin(taken);
            }
            sample_outcomes(blocks);
            for (block, played) in blocks.iter_mut().zip(&mut *played) {
                let (is_over, episode) = (block.finish_step(), &block.episode);
                played.steps[played.ticks] = Visit { slot: block.update.slot, amount: episode.reward };
                played.arrivals[played.ticks] =
                    U32Lanes::select(is_over, episode.next | episode.next.constant(OVER), episode.steps);
                played.ticks += 1;
                (played.episode, played.ended) = (played.episode.plus_where(is_over, 1), played.ended | is_over.bits());
                if draws_starts {
                    block.draw_starts(is_over.bits(), model);
                }
                played.point_at(block.episode.state);
            }
        }
    })
}

/// Learns from as many of each lane's finished episodes as can be taken together.
fn learn<A: Learner, L: Lanes>(blocks: &mut [Block<L>], played: &mut [Trajectories<L>], trainer: &mut Trainer<L>) {
    accelerated!(L, blocks[0].isa(), {
        let mut longest = 0;
        for (block, played) in blocks.iter_mut().zip(&mut *played) {
            played.count = played.count.constant(0);
            for lane in set_bits(played.ended) {
                block.list_visits::<A>(lane, played, trainer);
            }
            longest = longest.max(played.count.largest());
        }
        for learned in 0..longest {
            for (block, Trajectories { visits, count, .. }) in blocks.iter_mut().zip(&*played) {
                let (has_more, idle) = (count.constant(learned).is_less(*count), Visit::idle(count.isa()));
                let Visit { slot, amount } = *visits.get(learned as usize).unwrap_or(&idle);
                block.update.slot = U32Lanes::select(has_more, slot, idle.slot);
                block.update.target = L::select(L::mask(has_more), amount, idle.amount);
                block.tables.point_at(block.update.slot);
            }
            update_slots(blocks, trainer, |block, position, lane, trainer| {
                block.stop_after(learned + 1, lane, &mut played[position], trainer);
            });
        }
    });
    for (block, played) in blocks.iter_mut().zip(played) {
        for lane in set_bits(played.ended) {
            if !block.end_episode(lane, trainer) {
                played.restart(block, lane, trainer.model);
            }
            if played.backlogs[lane].ends.is_empty() {
                played.ended &= !(1 << lane);
            }
        }
    }
}

impl<L: Lanes> Visit<L> {
    #[inline(always)]
    fn idle(isa: L::Isa) -> Self {
        Self { slot: U32Lanes::splat(isa, END), amount: L::splat(isa, Default::default()) }
    }
}

impl<L: Lanes> Block<'_, L> {
    #[inline(never)]
    fn draw_starts(&mut self, lanes: u64, model: &LearnerModel<L::Float>) {
        for lane in set_bits(lanes & self.busy) {
            let mut stream = self.stream_of(lane);
            self.episode.state.set_lane(lane, model.start(|| random::next_word(&mut stream)));
            self.set_stream(lane, stream);
        }
    }

    /// Lists the first visits of several finished episodes of `lane`. An episode is taken on its own if it goes into a
    /// curve, or if it is the run's last. One that was cut comes first, since it reads the table as the others leave it.
    #[inline(always)]
    fn list_visits<A: Learner>(&mut self, lane: usize, played: &mut Trajectories<L>, trainer: &Trainer<L>) {
        let (run, table) = (&mut self.lanes[lane].run, self.tables.of(lane));
        let Trajectories { steps, arrivals, backlogs, visits, count: counts, .. } = played;
        let (Backlog { first, ends, totals }, mut count) = (&mut backlogs[lane], 0);
        let has_curves = trainer.queue.job.outputs.curves;
        let last_row = |end: usize| arrivals[end - 1].lane(lane) & !OVER;
        totals.clear();
        while let Some(end) = ends.pop() {
            let episode = &steps[std::mem::replace(first, end)..end];
            let room = count + episode.len().min(trainer.model.actions.len());
            if visits.len() < room {
                visits.resize(room, Visit::idle(counts.isa()));
            }
            let mut next = run.next_state(trainer.model.row(table, last_row(end)), false);
            let (ahead, free) = (A::next_value(&mut next), &mut visits[count..]);
            count += first_visit_returns(
                episode.iter().map(
                    #[inline(always)]
                    |step| (step.slot.lane(lane), step.amount.lane(lane)),
                ),
                ahead,
                run.gamma,
                #[inline(always)]
                |position, slot, amount| {
                    free[position].slot.set_lane(lane, slot);
                    free[position].amount.set_lane(lane, amount);
                },
            );
            (run.steps, run.episode_steps) = (run.steps + episode.len() as u64, episode.len() as u32);
            totals.push((count as u32, run.steps));
            if has_curves {
                run.episode_return = episode.iter().fold(Default::default(), |sum, step| sum + step.amount.lane(lane));
            }
            if has_curves || run.episodes_left <= 2 || ends.last().is_none_or(|&end| last_row(end) != END) {
                break;
            }
            run.episodes_left -= 1;
        }
        run.updates += count as u64;
        counts.set_lane(lane, count as u32);
    }

    /// Ends the run of `lane`, which an update stopped after it had `learned` from so many of its visits.
    #[cold]
    fn stop_after(&mut self, learned: u32, lane: usize, played: &mut Trajectories<L>, trainer: &mut Trainer<L>) {
        let (run, totals) = (&mut self.lanes[lane].run, &played.backlogs[lane].totals);
        run.updates -= u64::from(played.count.lane(lane) - learned);
        run.steps = totals[totals.partition_point(|total| total.0 < learned)].1;
        played.ended &= !(1 << lane);
        self.end_run(lane, trainer);
        played.restart(self, lane, trainer.model);
    }
}
