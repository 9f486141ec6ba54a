use pyebpf_common::layout::chain;
use pyebpf_common::memory::{Memory, field};
use pyebpf_common::walker::{Interpreter, MAX_FRAMES, flags};

use super::snapshot::Snapshot;

const TROUBLE: u32 = flags::UNREADABLE | flags::TRUNCATED | flags::IN_TRANSITION;

fn for_each_fixture(check: impl Fn(&Snapshot)) {
    for snapshot in Snapshot::saved() {
        println!("== {}", snapshot.walkable.version);
        check(&snapshot);
    }
}

/// The address of the frame that is `depth` from the innermost, found by its code's address.
fn frame_address(snapshot: &Snapshot, depth: usize) -> u64 {
    let (layout, frames) = (snapshot.walkable.layout, snapshot.walk().frames);
    let addresses: Vec<_> =
        snapshot.bytes.borrow().keys().copied().filter(|it| it % 8 == 0).collect();
    let code_at = |frame: u64| snapshot.word(field(frame, layout.frame_code)).map(|code| code & !3);
    let is_linked = |frame: &u64| addresses.iter().any(|&at| snapshot.word(at) == Some(*frame));
    let candidates =
        addresses.iter().copied().filter(|&it| code_at(it) == Some(frames[depth].code));
    candidates.into_iter().find(is_linked).unwrap()
}

#[test]
fn a_live_interpreter_has_the_stack_that_it_reports() {
    pyebpf_tests::for_each_python(|python| {
        let snapshot = Snapshot::take(&python.path);
        assert_eq!(snapshot.expected.len(), 5);
        assert_eq!(snapshot.walk().named, snapshot.expected);
        if std::env::var_os("PYEBPF_UPDATE_FIXTURES").is_some() {
            snapshot.save(&python.name());
        }
    });
}

#[test]
fn saved_memory_gives_the_same_stack_by_slot_and_by_list() {
    for_each_fixture(|snapshot| {
        let known = snapshot.walkable.interpreter;
        let mut ways = vec![known, Interpreter { slots_offset: 0, ..known }];
        if snapshot.walkable.version.major == 3 {
            ways.push(Interpreter { list_head: 0, code_type: 0, ..known });
        }
        for way in ways {
            let walk = snapshot.walk_with(&way);
            assert_eq!((walk.named, walk.flags & TROUBLE), (snapshot.expected.clone(), 0));
        }
    });
}

#[test]
fn each_call_from_c_starts_a_run() {
    for_each_fixture(|snapshot| {
        let anchors: Vec<_> = snapshot.walk().frames.iter().map(|frame| frame.anchor).collect();
        if snapshot.walkable.layout.chain == chain::OBJECTS {
            return assert_eq!(anchors, [0; 5]);
        }
        // `callback` is called by `map`, and `main` by `<module>` within one call of the eval loop.
        assert!(
            anchors[2] != 0 && anchors[3] == 0 && anchors[4].wrapping_sub(anchors[2]) < 1 << 20
        );
    });
}

#[test]
fn a_cycle_gives_no_frames() {
    for_each_fixture(|snapshot| {
        let (main, layout) = (frame_address(snapshot, 3), snapshot.walkable.layout);
        snapshot.set_word(field(main, layout.frame_previous), main);
        let walk = snapshot.walk();
        assert_eq!((walk.frames.len(), walk.flags & TROUBLE), (0, flags::UNREADABLE));
    });
}

#[test]
fn a_wild_pointer_keeps_the_frames_inside_it() {
    for_each_fixture(|snapshot| {
        let link = field(frame_address(snapshot, 3), snapshot.walkable.layout.frame_previous);
        for wild in [8, 0x1234_5678_9ab0, u64::MAX, u64::MAX - 7] {
            snapshot.set_word(link, wild);
            let walk = snapshot.walk();
            assert_eq!(
                (&walk.named[..], walk.flags & TROUBLE),
                (&snapshot.expected[..4], flags::UNREADABLE)
            );
        }
    });
}

#[test]
fn an_absurd_length_costs_only_that_frame_s_name() {
    for_each_fixture(|snapshot| {
        let (layout, code) = (snapshot.walkable.layout, snapshot.walk().frames[2].code);
        let text_length =
            if layout.text_state == 0 { layout.bytes_length } else { layout.text_length };
        for (part, length) in
            [(layout.code_name, text_length), (layout.code_line_table, layout.bytes_length)]
        {
            for absurd in [1 << 31, 1 << 62, u64::MAX] {
                let damaged = snapshot.clone();
                damaged.set_word(field(snapshot.word(field(code, part)).unwrap(), length), absurd);
                let mut expected = snapshot.expected.clone();
                expected[2] = "?".to_owned();
                assert_eq!(damaged.walk().named, expected);
            }
        }
    });
}

#[test]
fn another_function_at_the_same_addresses_has_another_fingerprint() {
    for_each_fixture(|snapshot| {
        let (layout, before) = (snapshot.walkable.layout, snapshot.walk().frames[2]);
        let name = snapshot.word(field(before.code, layout.code_name)).unwrap();
        let changed = match layout.code_version {
            0 if layout.text_state == 0 => field(name, layout.bytes_data) + 7,
            0 => field(name, layout.text_ascii_data) + 7,
            version => field(before.code, version),
        };
        *snapshot.bytes.borrow_mut().get_mut(&changed).unwrap() ^= 1;
        assert_ne!(snapshot.walk().frames[2].fingerprint, before.fingerprint);
        assert!(crate::python::Code::read(snapshot, &layout, &before).is_none());
    });
}

#[test]
fn random_damage_ends_in_a_bounded_walk() {
    for_each_fixture(|snapshot| {
        let mut random = fastrand::Rng::with_seed(7);
        let words: Vec<_> =
            snapshot.bytes.borrow().keys().copied().filter(|it| it % 8 == 0).collect();
        let mut noticed = 0;
        for _ in 0..400 {
            let damaged = snapshot.clone();
            for _ in 0..random.usize(1..12) {
                let elsewhere = *random.choice(&words).unwrap();
                let value =
                    random.choice([0, u64::MAX, elsewhere, elsewhere, elsewhere + 1, 1 << 63]);
                damaged.set_word(*random.choice(&words).unwrap(), value.unwrap());
            }
            let walk = damaged.walk();
            assert!(walk.frames.len() < MAX_FRAMES, "a few frames cannot be that many");
            noticed += usize::from(walk.flags & TROUBLE != 0);
        }
        assert!(noticed > 0, "the damage never reached the chain");
    });
}
