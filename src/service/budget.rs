//! A bound that never makes a newcomer wait. When it is reached, the connection that has held its
//! reservation longest is closed, so stalled clients cannot delay a prompt one.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::sync::Notify;

/// Tells a connection's task to close it.
pub type CloseSignal = Arc<Notify>;

/// So many connections, or so many bytes, shared by all clients.
pub struct Budget {
    capacity: usize,
    shed: Counter,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    used: usize,
    last_sequence: u64,
    holders: BTreeMap<u64, Holder>,
}

struct Holder {
    size: usize,
    close: CloseSignal,
}

/// A connection's share of a budget, which it gives up when dropped.
pub struct Reservation {
    budget: Arc<Budget>,
    sequence: u64,
}

impl Budget {
    pub fn new(capacity: usize, shed: &Counter) -> Arc<Self> {
        Arc::new(Self { capacity, shed: shed.clone(), state: Mutex::default() })
    }

    /// Reserving always succeeds. A reservation larger than the whole budget is then the only one.
    pub fn reserve(self: &Arc<Self>, size: usize, close: &CloseSignal) -> Reservation {
        let mut state = self.state.lock();
        while state.used + size > self.capacity && self.shed_from(&mut state) {}
        state.used += size;
        Reservation {
            budget: self.clone(),
            sequence: state.push_newest(Holder { size, close: close.clone() }),
        }
    }

    /// Closes the connection that has the oldest reservation.
    pub fn shed_oldest(&self) {
        self.shed_from(&mut self.state.lock());
    }

    fn shed_from(&self, state: &mut State) -> bool {
        let Some((_, Holder { size, close, .. })) = state.holders.pop_first() else { return false };
        state.used -= size;
        close.notify_one();
        self.shed.inc();
        true
    }
}

impl State {
    fn push_newest(&mut self, holder: Holder) -> u64 {
        self.last_sequence += 1;
        self.holders.insert(self.last_sequence, holder);
        self.last_sequence
    }
}

impl Reservation {
    /// Makes this the last reservation to be shed.
    pub fn renew(&mut self) {
        let mut state = self.budget.state.lock();
        if let Some(holder) = state.holders.remove(&self.sequence) {
            self.sequence = state.push_newest(holder);
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut state = self.budget.state.lock();
        if let Some(Holder { size, .. }) = state.holders.remove(&self.sequence) {
            state.used -= size;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn the_reservation_that_has_been_idle_longest_is_shed() {
        let budget = Budget::new(2, &Counter::default());
        let signals = [(); 3].map(|()| CloseSignal::default());
        let mut busy = budget.reserve(1, &signals[0]);
        let _idle = budget.reserve(1, &signals[1]);
        busy.renew();
        let _newcomer = budget.reserve(1, &signals[2]);
        assert_eq!(signals.map(|close| close.notified().now_or_never().is_some()), [false, true, false]);
    }

    #[test]
    fn a_dropped_reservation_makes_room() {
        let shed = Counter::default();
        let budget = Budget::new(1, &shed);
        (0..3).for_each(|_| drop(budget.reserve(1, &CloseSignal::default())));
        assert_eq!(shed.get(), 0);
    }
}
