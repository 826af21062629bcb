//! `mc`. Its policy is fixed, so the lanes walk together, from episode to episode, ahead of their updates. Each then
//! looks back alone over the episodes that it has ended, and they learn their first visits together.

use super::act::best;
use super::block::{Block, Worker};
use super::model::{END, LearnerModel, ROW};
use super::trajectory::{FIRST_VISIT, look_back};
use super::update::update_slots;
use super::{SLICE, sampler};
use crate::num::{Aligned, Integer, LaneAddresses, Lanes, Mask, U32Lanes, random, set_bits};

/// In each lane a slot, and its reward or its return.
#[derive(Clone, Copy)]
struct Visit<L: Lanes> {
    slot: U32Lanes<L::Isa>,
    amount: L,
}

/// An *arrival* is the steps that an episode has taken so far or, with this bit, where its last step led.
const OVER: u32 = 1 << 31;

/// One lane's part of the trajectories.
#[derive(Clone, Default)]
struct Walker {
    /// The tick at which its first episode began that it has not looked back on.
    first: usize,
    /// The ticks after its ended episodes, latest first.
    ends: Vec<usize>,
    /// For each episode among the visits: the visits, and the run's steps, up to its end.
    totals: Vec<(u32, u64)>,
}

/// The steps that a block has walked, and what it is learning from them.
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
    /// The lanes, as bits, that have ended an episode since they last looked back.
    ended: u64,
    walkers: Vec<Walker>,
    /// The first visits to learn, and how many each lane has.
    visits: Vec<Visit<L>>,
    count: U32Lanes<L::Isa>,
}

impl<L: Lanes> Trajectories<L> {
    pub fn new(isa: L::Isa, width: usize, rows: usize) -> Self {
        let none = U32Lanes::splat(isa, 0);
        Self {
            episode: none,
            rows: LaneAddresses::at_zeros(isa, 2 * (width * rows + 1), 1),
            firsts: U32Lanes::counting(isa).at_most(width as u32).times(none.constant(2 * rows as u32)),
            steps: Vec::new(),
            arrivals: Vec::new(),
            ticks: 0,
            ended: 0,
            walkers: vec![Walker::default(); L::LANES],
            visits: Vec::new(),
            count: none,
        }
    }

    /// Takes the policy of a run from its first `table`.
    pub fn restart(&mut self, lane: usize, model: &LearnerModel<L::Float>, table: Option<&[L::Float]>) {
        self.episode.set_lane(lane, 1);
        self.count.set_lane(lane, 0);
        self.walkers[lane].first = self.ticks;
        self.walkers[lane].ends.clear();
        let (Some(table), rows) = (table, &mut self.rows[self.firsts.lane(lane) as usize..]) else { return };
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
        let (Walker { first, ends, .. }, mut tick) = (&mut self.walkers[lane], self.ticks);
        while tick > *first {
            let arrival = self.arrivals[tick - 1].lane(lane);
            ends.extend((arrival >= OVER).then_some(tick));
            tick -= if arrival >= OVER { 1 } else { arrival as usize };
        }
    }

    /// Forgets the steps that none of the `busy` lanes needs, once that is most of them.
    fn trim(&mut self, busy: u64) {
        let unneeded = set_bits(busy).map(|lane| self.walkers[lane].first).min().unwrap_or(0);
        if 2 * unneeded >= self.ticks {
            self.steps.copy_within(unneeded..self.ticks, 0);
            self.arrivals.copy_within(unneeded..self.ticks, 0);
            self.ticks -= unneeded;
            set_bits(busy).for_each(|lane| self.walkers[lane].first -= unneeded);
        }
    }
}

pub(super) fn slice<L: Lanes>(blocks: &mut [Block<L>], worker: &mut Worker<L>) {
    walk(blocks, worker.model);
    // Learning is as slow for one lane as for all.
    if blocks.iter().any(|block| block.busy & !block.trajectories.ended != 0) {
        return;
    }
    for Block { trajectories, busy, .. } in &mut *blocks {
        set_bits(*busy).for_each(|lane| trajectories.find_ends(lane));
        trajectories.ended = *busy;
    }
    while blocks.iter().any(|block| block.trajectories.ended != 0) {
        learn(blocks, worker);
    }
    blocks.iter_mut().for_each(|block| block.trajectories.trim(block.busy));
}

fn walk<L: Lanes>(blocks: &mut [Block<L>], model: &LearnerModel<L::Float>) {
    let draws_starts = model.only_start().is_none();
    accelerated!(L, blocks[0].gamma.isa(), {
        for block in &mut *blocks {
            let (room, trajectories) = (block.trajectories.ticks + SLICE as usize, &mut *block.trajectories);
            if trajectories.steps.len() < room {
                trajectories.steps.resize(room, Visit::idle(block.state.isa()));
                trajectories.arrivals.resize(room, block.state);
            }
            trajectories.point_at(block.state);
        }
        for _ in 0..SLICE {
            for Block { trajectories, state, slot, sampler, stream, .. } in &mut *blocks {
                let Trajectories { rows, episode, .. } = &mut **trajectories;
                let (latest, taken) =
                    (rows.gather_words(0), if model.width == 1 { *state } else { rows.gather_words(1) });
                rows.scatter(
                    #[inline(always)]
                    |lane| episode.lane(lane),
                );
                *slot = taken.plus_where(!latest.equals(*episode), FIRST_VISIT);
                sampler.outcome_word = random::next_word(stream);
                sampler.take(taken);
            }
            sampler::middle_phases(blocks);
            for block in &mut *blocks {
                let (is_over, trajectories) = (block.move_on(), &mut block.trajectories);
                trajectories.steps[trajectories.ticks] = Visit { slot: block.slot, amount: block.reward };
                trajectories.arrivals[trajectories.ticks] =
                    U32Lanes::select(is_over, block.next | block.next.constant(OVER), block.episode_steps);
                trajectories.ticks += 1;
                (trajectories.episode, trajectories.ended) =
                    (trajectories.episode.plus_where(is_over, 1), trajectories.ended | is_over.bits());
                if draws_starts {
                    block.draw_starts(is_over.bits(), model);
                }
                block.trajectories.point_at(block.state);
            }
        }
    })
}

/// Learns from as many of each lane's ended episodes as can pass as one.
fn learn<L: Lanes>(blocks: &mut [Block<L>], worker: &mut Worker<L>) {
    accelerated!(L, blocks[0].gamma.isa(), {
        let mut longest = 0;
        for block in &mut *blocks {
            block.trajectories.count = block.slot.constant(0);
            for lane in set_bits(block.trajectories.ended) {
                block.look_back(lane, worker);
            }
            longest = longest.max(block.trajectories.count.largest());
        }
        for learnt in 0..longest {
            for block in &mut *blocks {
                let Trajectories { visits, count, .. } = &*block.trajectories;
                let (has_more, idle) = (count.constant(learnt).is_less(*count), Visit::idle(count.isa()));
                let Visit { slot, amount } = *visits.get(learnt as usize).unwrap_or(&idle);
                block.slot = U32Lanes::select(has_more, slot, idle.slot);
                block.target = L::select(L::mask(has_more), amount, idle.amount);
                block.point_at(block.slot);
            }
            update_slots(blocks, worker, |block, lane, worker| block.stop_after(learnt + 1, lane, worker));
        }
    });
    for block in blocks {
        for lane in set_bits(block.trajectories.ended) {
            if !block.end_episode(lane, worker) || block.trajectories.walkers[lane].ends.is_empty() {
                block.trajectories.ended &= !(1 << lane);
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
            self.state.set_lane(lane, model.start(|| random::next_word(&mut stream)));
            self.set_stream(lane, stream);
        }
    }

    /// Turns ended episodes of `lane` into its visits. A curve's episodes and a run's last are judged on their own,
    /// and one that was cut needs the table as the others leave it.
    #[inline(always)]
    fn look_back(&mut self, lane: usize, worker: &Worker<L>) {
        let (run, table) = (&mut self.lanes[lane].run, &self.tables[self.firsts.lane(lane) as usize..]);
        let Trajectories { steps, arrivals, walkers, visits, count: counts, .. } = &mut *self.trajectories;
        let (Walker { first, ends, totals }, mut count) = (&mut walkers[lane], 0);
        let has_curves = worker.queue.job.keep.curves;
        let last_row = |end: usize| arrivals[end - 1].lane(lane) & !OVER;
        totals.clear();
        while let Some(end) = ends.pop() {
            let episode = &steps[std::mem::replace(first, end)..end];
            let room = count + episode.len().min(worker.model.actions.len());
            if visits.len() < room {
                visits.resize(room, Visit::idle(counts.isa()));
            }
            let (ahead, free) = (best(worker.model.row(table, last_row(end))).0, &mut visits[count..]);
            count += look_back(
                episode.iter().map(
                    #[inline(always)]
                    |step| (step.slot.lane(lane), step.amount.lane(lane)),
                ),
                ahead,
                run.gamma,
                #[inline(always)]
                |place, slot, amount| {
                    free[place].slot.set_lane(lane, slot);
                    free[place].amount.set_lane(lane, amount);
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

    /// Ends the run of `lane`, which was stopped once it had `learnt` so many of its visits.
    #[cold]
    fn stop_after(&mut self, learnt: u32, lane: usize, worker: &mut Worker<L>) {
        let (run, totals) = (&mut self.lanes[lane].run, &self.trajectories.walkers[lane].totals);
        run.updates -= u64::from(self.trajectories.count.lane(lane) - learnt);
        run.steps = totals[totals.partition_point(|total| total.0 < learnt)].1;
        self.trajectories.ended &= !(1 << lane);
        self.end_run(lane, worker);
    }
}
