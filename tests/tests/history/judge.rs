//! Written histories, which show where the judge draws each line.

use std::time::Duration;

use cache_tests::history::{
    Allowance, Cache, Call, Cell, Event, Fault, Flavour, Instance, Judge, Op, Outcome, Promise,
    Reader, Setup, Value, Version, Writer,
};

const ITEM: Cell = Cell {
    cache: Cache::Items,
    id: 0,
};
const A: Instance = Instance(1);
const B: Instance = Instance(2);

struct Story {
    judge: Judge,
    now: Duration,
    calls: u64,
    broken: Vec<Promise>,
}

impl Story {
    /// `degraded_ttl` is 2 s, and a message takes up to 10 ms.
    fn new(flavour: Flavour) -> Self {
        let allowance = Allowance {
            message: Duration::from_millis(10),
            scheduling: Duration::ZERO,
        };
        Self {
            judge: Judge::new(Setup::new(0, 2, [flavour; 3]), allowance),
            now: Duration::ZERO,
            calls: 0,
            broken: Vec::new(),
        }
    }

    fn tell(&mut self, event: Event) {
        let violation = self.judge.see(self.now, event).err();
        self.broken.extend(violation.map(|it| it.promise));
    }

    fn wait(&mut self, millis: u64) {
        self.now += Duration::from_millis(millis);
        self.tell(Event::Tick);
    }

    fn begin(&mut self, instance: Instance, op: Op) -> Call {
        self.calls += 1;
        let number = self.calls;
        let call = Call { instance, number };
        self.tell(Event::Began(call, op, Duration::ZERO));
        call
    }

    fn commit(&mut self, instance: Instance, writer: Writer) -> Call {
        let call = self.begin(instance, Op::Write(writer, 0));
        let deletes = false;
        self.tell(Event::Committed { call, deletes });
        call
    }

    fn finish(&mut self, call: Call) {
        self.tell(Event::Ended(call, Outcome::Applied));
        self.tell(Event::Closed(call));
    }

    fn write(&mut self, instance: Instance) {
        let call = self.commit(instance, Writer::Evict);
        self.finish(call);
    }

    fn load(&mut self, instance: Instance) -> Call {
        let call = self.begin(instance, Op::Read(Reader::Macro, ITEM));
        self.tell(Event::Loading(call, ITEM));
        call
    }

    /// What has been broken since the last look.
    fn broken(&mut self) -> Vec<Promise> {
        std::mem::take(&mut self.broken)
    }

    fn read(&mut self, instance: Instance, outcome: Outcome) -> Vec<Promise> {
        let call = self.begin(instance, Op::Read(Reader::Macro, ITEM));
        self.tell(Event::Ended(call, outcome));
        self.broken()
    }
}

fn value(version: u64) -> Value {
    Value {
        fleet: 0,
        cell: ITEM,
        version: Version(version),
        maker: Call {
            instance: A,
            number: 0,
        },
        draft: None,
    }
}

fn saw(version: u64) -> Outcome {
    Outcome::Saw(value(version))
}

#[test]
fn the_writer_and_l2_follow_at_once_and_others_when_the_message_has_come() {
    let mut story = Story::new(Flavour::Eventual);
    story.write(A);
    assert_eq!(story.read(A, saw(1)), []);
    assert_eq!(story.read(A, saw(0)), [Promise::ReadYourWrites]);
    assert_eq!(story.read(Instance::WITNESS, saw(0)), [Promise::NoLateFill]);
    story.wait(10);
    assert_eq!(story.read(B, saw(0)), []);
    story.wait(1);
    assert_eq!(story.read(B, saw(0)), [Promise::PromptFollowing]);
}

#[test]
fn a_read_that_began_before_a_write_ended_may_miss_it() {
    let mut story = Story::new(Flavour::Strict);
    let write = story.commit(A, Writer::Evict);
    let read = story.begin(A, Op::Read(Reader::Macro, ITEM));
    story.finish(write);
    story.tell(Event::Ended(read, saw(0)));
    assert_eq!(story.broken(), []);
}

#[test]
fn a_fault_excuses_staleness_until_degraded_ttl() {
    let mut story = Story::new(Flavour::Eventual);
    story.tell(Event::Fault(Some(B), Fault::Deaf));
    story.write(A);
    story.wait(1_999);
    assert_eq!(story.read(B, saw(0)), []);
    story.wait(1);
    assert_eq!(story.read(B, saw(0)), [Promise::BoundedStaleness]);
}

#[test]
fn no_fault_of_the_reader_excuses_a_strict_cache() {
    let mut story = Story::new(Flavour::Strict);
    story.tell(Event::Fault(Some(B), Fault::HalfOpen));
    story.write(A);
    assert_eq!(story.read(B, saw(0)), [Promise::Strict]);
}

#[test]
fn a_queued_write_binds_the_writer_at_once_and_others_after_delivery() {
    let mut story = Story::new(Flavour::Strict);
    story.tell(Event::Fault(Some(A), Fault::Refused));
    let write = story.commit(A, Writer::Evict);
    story.tell(Event::Ended(write, Outcome::Queued));
    story.wait(60_000);
    assert_eq!(story.read(A, saw(0)), [Promise::ReadYourWrites]);
    assert_eq!(story.read(B, saw(0)), []);
    story.tell(Event::Delivered(write));
    story.wait(2_000);
    assert_eq!(story.read(B, saw(0)), [Promise::BoundedStaleness]);
}

#[test]
fn a_queue_must_drain_soon_after_the_fault() {
    let mut story = Story::new(Flavour::Eventual);
    story.tell(Event::Fault(None, Fault::Frozen));
    let write = story.commit(A, Writer::Evict);
    story.tell(Event::Ended(write, Outcome::Queued));
    story.wait(60_000);
    story.tell(Event::Healed(None));
    story.wait(1_999);
    assert_eq!(story.broken(), []);
    story.wait(1);
    assert_eq!(story.broken(), [Promise::QueueDrains]);
}

#[test]
fn a_writer_that_died_binds_nobody() {
    let mut story = Story::new(Flavour::Strict);
    story.commit(A, Writer::Evict);
    story.tell(Event::Killed(A));
    story.wait(60_000);
    assert_eq!(story.read(B, saw(0)), []);
}

#[test]
fn a_late_commit_counts_from_the_second_evict() {
    let mut story = Story::new(Flavour::Eventual);
    let call = story.begin(A, Op::Write(Writer::Evict, 0));
    story.tell(Event::Ended(call, Outcome::Abandoned));
    let deletes = false;
    story.tell(Event::Committed { call, deletes });
    story.tell(Event::Delivered(call));
    assert_eq!(story.read(A, saw(0)), []);
    story.tell(Event::Repeated(call));
    assert_eq!(story.read(A, saw(0)), [Promise::ReadYourWrites]);
}

#[test]
fn only_a_plain_put_may_undo_a_write_and_only_one_that_it_crossed() {
    for (writer, crossed) in [
        (Writer::HandlePut, vec![]),
        (Writer::HandlePutWith, vec![Promise::ReadYourWrites]),
    ] {
        let mut story = Story::new(Flavour::Eventual);
        let maker = story.commit(A, writer);
        let put = Outcome::Saw(Value { maker, ..value(1) });
        story.write(B);
        story.finish(maker);
        assert_eq!(story.read(B, put), crossed);
        story.write(B);
        assert_eq!(story.read(B, put), [Promise::ReadYourWrites]);
    }
}

#[test]
fn a_negative_answer_goes_stale_too() {
    let mut story = Story::new(Flavour::Eventual);
    assert_eq!(story.read(A, Outcome::Absent), [Promise::RightValue]);
    let (call, deletes) = (story.begin(A, Op::Write(Writer::Evict, 0)), true);
    story.tell(Event::Committed { call, deletes });
    story.finish(call);
    assert_eq!(story.read(A, Outcome::Absent), []);
    story.write(A);
    assert_eq!(story.read(A, Outcome::Absent), [Promise::ReadYourWrites]);
}

#[test]
fn a_value_of_another_key_cache_or_namespace_is_wrong() {
    let mut story = Story::new(Flavour::Eventual);
    let mut values = [value(0), value(0), value(0), value(1)];
    values[0].cell.id = 1;
    values[1].cell.cache = Cache::Roles;
    values[2].fleet = 1;
    for value in values {
        assert_eq!(story.read(A, Outcome::Saw(value)), [Promise::RightValue]);
    }
}

#[test]
fn a_second_load_needs_an_excuse() {
    let second_load = |flavour, instance, between: fn(&mut Story, Call)| {
        let mut story = Story::new(flavour);
        let first = story.load(A);
        between(&mut story, first);
        story.load(instance);
        story.broken() == [Promise::OneLoad]
    };
    let eventual = |between| second_load(Flavour::Eventual, B, between);
    assert!(eventual(|_, _| {}));
    assert!(eventual(|story, it| story.tell(Event::Loaded(it, ITEM))));
    assert!(!eventual(
        |story, it| story.tell(Event::LoadFailed(it, ITEM))
    ));
    assert!(!eventual(|story, it| story.tell(Event::Cancelling(it))));
    assert!(!eventual(|story, _| story.write(B)));
    assert!(!second_load(Flavour::NoL2, B, |_, _| {}));
    assert!(second_load(Flavour::NoL2, A, |_, _| {}));
}

#[test]
fn an_outage_allows_one_load_on_each_instance() {
    let mut story = Story::new(Flavour::Eventual);
    story.tell(Event::Fault(None, Fault::Restart));
    story.wait(1);
    story.load(A);
    story.load(B);
    assert_eq!(story.broken(), []);
    story.load(B);
    assert_eq!(story.broken(), [Promise::OneLoad]);
    story.wait(2_000);
    story.load(A);
    assert_eq!(story.broken(), []);
}

#[test]
fn a_call_that_never_ends_is_reported_once() {
    let mut story = Story::new(Flavour::Eventual);
    story.begin(A, Op::Read(Reader::Macro, ITEM));
    story.wait(10_000);
    assert_eq!(story.broken(), []);
    story.wait(10_000);
    story.wait(10_000);
    assert_eq!(story.broken(), [Promise::CallsEnd]);
}
