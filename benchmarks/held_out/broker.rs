//! A message broker: topics with bounded logs, a table of sessions, and batches that are sent.
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ffi::{c_char, c_void};
use std::hint::black_box;

extern "C" {
    fn mallctl(name: *const c_char, a: *mut c_void, b: *mut usize, c: *mut c_void, n: usize) -> i32;
}

struct Message { _key: String, body: Vec<u8> }

#[derive(Default)]
struct Broker {
    state: u64,
    fault: String,
    topics: BTreeMap<u64, VecDeque<Message>>,
    sessions: HashMap<u64, [u64; 15]>,
    batch: Vec<Message>,
    unacked: HashMap<u64, Message>,
}

impl Broker {
    fn draw(&mut self, below: u64) -> u64 {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.state >> 33) % below
    }

    fn message(&mut self) -> Message {
        let key = "k".repeat(400 + self.draw(2000) as usize);
        Message { _key: key, body: vec![1; 500 + self.draw(3000) as usize] }
    }

    fn publish(&mut self, retained: usize) {
        let topic = self.draw(8).min(self.draw(12));
        let message = self.message();
        black_box(digest(&message.body));
        if self.fault == "cpu" {
            black_box(digest(&message.body.repeat(2))); // planted: cpu
        }
        let log = self.topics.entry(topic).or_default();
        log.push_back(message);
        if log.len() > retained { log.pop_front(); }
        if self.batch.len() > 4000 { self.batch.clear(); }
        if self.draw(4) == 0 {
            let copy = self.message();
            self.batch.push(copy);
        }
    }

    fn deliver(&mut self, id: u64) {
        let message = self.message(); // planted: leak
        self.unacked.insert(id, message);
        if self.fault != "leak" { self.unacked.remove(&id.wrapping_sub(100)); }
    }
}

fn digest(bytes: &[u8]) -> u64 {
    bytes.iter().fold(17, |sum: u64, &byte| (sum ^ byte as u64).wrapping_mul(1099511628211))
}

fn main() {
    let args: Vec<String> = std::env::args().collect();
    let number = |at: usize| args[at].parse::<f64>().unwrap();
    let (size, load, ticks) = (number(2), number(3), number(4) as u64);
    let mut broker = Broker { state: number(1) as u64, fault: args[5].clone(), ..Default::default() };
    let _offsets = black_box(vec![1u8; if broker.fault == "leader" { 6 << 20 } else { 1 }]);
    for id in 0..(55_000.0 * size) as u64 { broker.sessions.insert(id, [id; 15]); }
    for tick in 0..ticks {
        for _ in 0..(60_000.0 * load) as u64 / ticks { broker.publish((1700.0 * size) as usize); }
        for n in 0..7500 / ticks { broker.deliver(tick * (7500 / ticks) + n); }
        let none = std::ptr::null_mut();
        unsafe { mallctl(c"prof.dump".as_ptr(), none, std::ptr::null_mut(), none, 0) };
    }
}
