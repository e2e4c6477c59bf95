//! Shares a service among users, so that no client can hold up another user's.
//!
//! Each client has a seat and a thread. It reads its request at its own pace, and then waits for a
//! turn among its own user's requests only. When the seats run out, the user who has most loses one.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

use std::collections::{BTreeMap, HashMap};
use std::io::{self, ErrorKind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

/// How many clients a service takes at once.
pub const SEATS: usize = 256;
/// How many requests of one user it works on at once.
pub const TURNS: usize = 2;

/// The clients of one service.
#[derive(Clone, Default)]
pub struct Seats(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    /// By their order of arrival.
    clients: BTreeMap<u64, Client>,
    arrivals: u64,
}

struct Client {
    user: u32,
    phase: Phase,
    /// Tells the client's thread that its turn has come, or that it has lost its seat.
    news: Arc<Condvar>,
    hang_up: Box<dyn Fn() + Send>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Sending,
    Waiting,
    Served,
}

/// One client's place. Dropping it lets the user's next request go ahead.
pub struct Seat {
    seats: Seats,
    number: u64,
    news: Arc<Condvar>,
}

impl Seats {
    /// Runs `converse` in a thread of its own, for a client of `user`. `hang_up` is called if the
    /// client loses its seat, and must end any read that the thread is waiting in.
    pub fn serve(
        &self,
        user: u32,
        hang_up: impl Fn() + Send + 'static,
        converse: impl FnOnce(&Seat) + Send + 'static,
    ) -> io::Result<()> {
        let seat = self.take(user, hang_up);
        let thread = thread::Builder::new().spawn(move || converse(&seat));
        thread.map(drop)
    }

    fn take(&self, user: u32, hang_up: impl Fn() + Send + 'static) -> Seat {
        let (mut table, news) = (self.lock(), Arc::new(Condvar::new()));
        table.arrivals += 1;
        let number = table.arrivals;
        let client = Client {
            user,
            phase: Phase::Sending,
            news: news.clone(),
            hang_up: Box::new(hang_up),
        };
        table.clients.insert(number, client);
        if table.clients.len() > SEATS {
            table.unseat_one();
        }
        Seat {
            seats: self.clone(),
            number,
            news,
        }
    }

    fn lock(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Table {
    /// Of the user with most seats, drops the client that has stalled longest, or else the last in
    /// the queue. The newcomer counts, so a user whose seats all hold requests gets no more.
    fn unseat_one(&mut self) {
        let mut seats = HashMap::<u32, usize>::new();
        (self.clients.values()).for_each(|client| *seats.entry(client.user).or_default() += 1);
        let candidates = (self.clients.iter()).filter(|(_, client)| client.phase != Phase::Served);
        let victim = candidates.max_by_key(|&(number, client)| {
            let has_stalled_for = (client.phase == Phase::Sending).then(|| self.arrivals - number);
            (seats[&client.user], has_stalled_for, *number)
        });
        let number = *victim.expect("the newcomer is a candidate").0;
        let client = self.clients.remove(&number).expect("it has been found");
        (client.hang_up)();
        client.news.notify_one();
    }

    fn give_turns(&mut self, user: u32) {
        let is_served = |client: &&Client| client.user == user && client.phase == Phase::Served;
        let free = TURNS - self.clients.values().filter(is_served).count();
        let is_waiting =
            |client: &&mut Client| client.user == user && client.phase == Phase::Waiting;
        for client in self.clients.values_mut().filter(is_waiting).take(free) {
            client.phase = Phase::Served;
            client.news.notify_one();
        }
    }
}

impl Seat {
    /// Waits until the client's request, which has been read whole, may be worked on. The answer
    /// must fit into the socket's buffer, so that a client which does not read holds no turn.
    ///
    /// # Errors
    /// If the client has lost its seat.
    pub fn await_turn(&self) -> io::Result<()> {
        let mut table = self.seats.lock();
        loop {
            let Some(client) = table.clients.get_mut(&self.number) else {
                let reason = "its user has too many clients";
                return Err(io::Error::new(ErrorKind::QuotaExceeded, reason));
            };
            match client.phase {
                Phase::Sending => {
                    client.phase = Phase::Waiting;
                    let user = client.user;
                    table.give_turns(user);
                }
                Phase::Waiting => {
                    table = (self.news.wait(table)).unwrap_or_else(PoisonError::into_inner);
                }
                Phase::Served => return Ok(()),
            }
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut table = self.seats.lock();
        if let Some(client) = table.clients.remove(&self.number) {
            table.give_turns(client.user);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    fn await_waiting(seats: &Seats, count: usize) {
        let is_waiting = |client: &&Client| client.phase == Phase::Waiting;
        while seats.lock().clients.values().filter(is_waiting).count() != count {
            thread::yield_now();
        }
    }

    #[test]
    fn a_flood_of_stalled_clients_unseats_only_its_own_oldest() {
        let (seats, (post, hung_up)) = (Seats::default(), mpsc::channel());
        let slow = seats.take(1, || panic!("the other user has lost a seat"));
        let flood = Vec::from_iter((0..2 * SEATS).map(|index| {
            let post = post.clone();
            seats.take(2, move || post.send(index).unwrap())
        }));
        assert!(hung_up.try_iter().eq(0..=SEATS));
        assert!(flood[0].await_turn().is_err());
        slow.await_turn().unwrap();
    }

    #[test]
    fn a_users_queue_holds_up_only_that_user_and_moves_in_order() {
        let (seats, (post, turns)) = (Seats::default(), mpsc::channel());
        let mut busy = Vec::from_iter((0..TURNS).map(|_| seats.take(2, || ())));
        busy.iter().for_each(|seat| seat.await_turn().unwrap());
        for index in TURNS..SEATS {
            let post = post.clone();
            let converse =
                move |seat: &Seat| post.send((index, seat.await_turn().is_ok())).unwrap();
            seats.serve(2, || (), converse).unwrap();
        }
        await_waiting(&seats, SEATS - TURNS);

        assert!(seats.take(2, || ()).await_turn().is_err());
        seats.take(1, || ()).await_turn().unwrap();
        assert_eq!(turns.recv(), Ok((SEATS - 1, false)));
        busy.pop();
        (TURNS..SEATS - 1).for_each(|index| assert_eq!(turns.recv(), Ok((index, true))));
    }
}
