//! In-memory SQLite under YCSB's workloads A, D and F. Each operation is a transaction of its own,
//! made of prepared statements. The operations are drawn before the measured region.

mod database;
mod libc;
mod os;
mod ycsb;

use database::{Database, Statement};
use frame::{checksum, measure};
use ycsb::{FIELDS, Generator, Mix, Operation, Plan};

const RECORDS: usize = 5_000;
const OPERATIONS: usize = 10_000;

fn main() {
    frame::measure_empty();
    os::initialize();
    let text = ycsb::text();
    for (name, mix) in [("ycsb-a", Mix::A), ("ycsb-d", Mix::D), ("ycsb-f", Mix::F)] {
        let database = Database::in_memory();
        let mut table = Table::create(&database);
        let mut generator = Generator::new(&text);
        table.run(&generator.load(RECORDS));

        let plan = generator.plan(mix, OPERATIONS);
        let work = |(table, plan): &mut (Table, Plan)| table.run(plan);
        measure(name, &mut (table, plan), work, |(table, plan), digest| {
            assert_eq!(digest, plan.digest, "the reads gave wrong values");
            let mut contents = Vec::new();
            for (key, record) in generator.records() {
                let mut expected = record.iter();
                table.read(&key, |field| {
                    assert_eq!(Some(&field), expected.next());
                    contents.push(ycsb::digest(0, field));
                });
            }
            *plan = generator.plan(mix, OPERATIONS);
            checksum([digest, checksum(contents)])
        });
    }
}

/// YCSB's table, as its JDBC binding has it.
struct Table<'a> {
    insert: Statement<'a>,
    select: Statement<'a>,
    update: [Statement<'a>; FIELDS],
}

impl<'a> Table<'a> {
    fn create(database: &'a Database) -> Self {
        let columns = Vec::from_iter((0..FIELDS).map(|field| format!("field{field}")));
        let typed = columns.join(" TEXT, ");
        let create = format!("CREATE TABLE usertable (ycsb_key TEXT PRIMARY KEY, {typed} TEXT)");
        database.prepare(&create).execute([]);

        let insert = format!("INSERT INTO usertable VALUES (?{})", ", ?".repeat(FIELDS));
        let all = columns.join(", ");
        Self {
            insert: database.prepare(&insert),
            select: database.prepare(&format!("SELECT {all} FROM usertable WHERE ycsb_key = ?")),
            update: std::array::from_fn(|field| {
                let sql = format!("UPDATE usertable SET field{field} = ? WHERE ycsb_key = ?");
                database.prepare(&sql)
            }),
        }
    }

    /// Returns the digest of what was read.
    fn run(&mut self, plan: &Plan) -> u64 {
        let mut digest = 0;
        for (key, operation) in &plan.operations {
            match operation {
                Operation::Read => self.read(key, |field| digest = ycsb::digest(digest, field)),
                Operation::Update(field, value) => {
                    self.update[*field].execute([*value, key.as_bytes()]);
                }
                Operation::Insert(record) => {
                    let values = [key.as_bytes()].into_iter().chain(**record);
                    self.insert.execute(values);
                }
            }
        }
        digest
    }

    fn read(&mut self, key: &str, each_field: impl FnMut(&[u8])) {
        let rows = self.select.query([key.as_bytes()], each_field);
        assert_eq!(rows, 1, "rows with the key {key}");
    }
}
