//! Draws YCSB's operations, and keeps a model of the table that says what they must read.

use std::array;

use frame::{Random, checksum};

pub const FIELDS: usize = 10;
const FIELD_SIZE: usize = 100;
const ZIPFIAN_CONSTANT: f64 = 0.99;

pub type Record<'a> = [&'a [u8]; FIELDS];

#[derive(Clone, Copy, PartialEq)]
pub enum Mix {
    /// Half reads and half updates, of Zipfian keys.
    A,
    /// 95% reads, mostly of the latest records, and 5% inserts.
    D,
    /// Half reads and half read-modify-writes, of Zipfian keys.
    F,
}

pub enum Operation<'a> {
    Read,
    Update(usize, &'a [u8]),
    Insert(Box<Record<'a>>),
}

#[derive(Default)]
pub struct Plan<'a> {
    /// Each with its key.
    pub operations: Vec<(String, Operation<'a>)>,
    /// The [`digest`] of all fields that the operations read.
    pub digest: u64,
}

/// Letters that all values are cut from.
pub fn text() -> Vec<u8> {
    let mut random = Random::default();
    Vec::from_iter((0..1 << 16).map(|_| b'a' + random.below(26) as u8))
}

/// Adds a field's last eight letters, which tell values apart and cost the region little.
pub fn digest(so_far: u64, field: &[u8]) -> u64 {
    let last = u64::from_le_bytes(*field.last_chunk().expect("a whole field"));
    so_far.wrapping_mul(31).wrapping_add(last)
}

pub struct Generator<'a> {
    text: &'a [u8],
    random: Random,
    records: Vec<Record<'a>>,
    /// For each rank, the sum of the Zipfian weights up to it.
    weights: Vec<f64>,
}

impl<'a> Generator<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self {
            text,
            random: Random::default(),
            records: Vec::new(),
            weights: Vec::new(),
        }
    }

    /// What the table holds after all plans so far.
    pub fn records(&self) -> impl Iterator<Item = (String, &Record<'a>)> {
        (0..).map(key).zip(&self.records)
    }

    pub fn load(&mut self, records: usize) -> Plan<'a> {
        let mut plan = Plan::default();
        (0..records).for_each(|_| self.insert(&mut plan));
        plan
    }

    pub fn plan(&mut self, mix: Mix, operations: usize) -> Plan<'a> {
        let mut plan = Plan::default();
        for _ in 0..operations {
            let rank = self.zipfian();
            let writes = self.random.below(100) < if mix == Mix::D { 5 } else { 50 };
            // Keys are hashed, so the popular ones lie all over the index.
            match (mix, writes) {
                (Mix::A | Mix::F, false) => self.read(&mut plan, rank),
                (Mix::A, true) => self.update(&mut plan, rank),
                (Mix::D, false) => self.read(&mut plan, self.records.len() - 1 - rank),
                (Mix::D, true) => self.insert(&mut plan),
                (Mix::F, true) => {
                    self.read(&mut plan, rank);
                    self.update(&mut plan, rank);
                }
            }
        }
        plan
    }

    fn read(&self, plan: &mut Plan<'a>, number: usize) {
        plan.digest = self.records[number].into_iter().fold(plan.digest, digest);
        plan.operations.push((key(number), Operation::Read));
    }

    fn update(&mut self, plan: &mut Plan<'a>, number: usize) {
        let (field, value) = (self.random.below(FIELDS), self.value());
        self.records[number][field] = value;
        let operation = Operation::Update(field, value);
        plan.operations.push((key(number), operation));
    }

    fn insert(&mut self, plan: &mut Plan<'a>) {
        let (number, record) = (self.records.len(), array::from_fn(|_| self.value()));
        self.records.push(record);
        let weight = libm::pow(self.records.len() as f64, -ZIPFIAN_CONSTANT);
        self.weights.push(self.total_weight() + weight);
        let operation = Operation::Insert(Box::new(record));
        plan.operations.push((key(number), operation));
    }

    fn value(&mut self) -> &'a [u8] {
        &self.text[self.random.below(self.text.len() - FIELD_SIZE)..][..FIELD_SIZE]
    }

    fn total_weight(&self) -> f64 {
        self.weights.last().copied().unwrap_or(0.0)
    }

    /// A rank below the number of records, of which 0 is the most likely.
    fn zipfian(&mut self) -> usize {
        let point = self.random.fraction() * self.total_weight();
        self.weights.partition_point(|&sum| sum < point)
    }
}

fn key(number: usize) -> String {
    format!("user{}", checksum([number as u64]))
}
