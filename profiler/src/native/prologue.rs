//! Works out the rule for hand-written x86-64 assembly that has no call frame information, such as
//! OpenBLAS's kernels, from the instructions with which the function sets up its frame.
//!
//! A rule is given only if the rest of the function leaves the register that it goes by alone.

use iced_x86::{
    Decoder, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

use super::rule::Rule;

/// The registers that a function must give back, with their DWARF numbers.
const CALLEE_SAVED: [(Register, u16); 6] = [
    (Register::RBX, 3),
    (Register::RBP, 6),
    (Register::R12, 12),
    (Register::R13, 13),
    (Register::R14, 14),
    (Register::R15, 15),
];
const STACK_POINTER: (Register, u16) = (Register::RSP, 7);

/// What the prologue of one function has done, once it is through.
#[derive(Debug, PartialEq, Eq)]
pub struct Frame {
    /// The offset of the first instruction for which it holds.
    ready: u64,
    /// The offsets of the epilogues, for which it does not.
    leaving: Vec<std::ops::RangeInclusive<u64>>,
    /// The canonical frame address is this register plus `height`.
    base: (Register, u16),
    height: i64,
    /// Where each register is saved, from the canonical frame address.
    saved: Vec<(u16, i64)>,
}

impl Frame {
    pub fn of(code: &[u8]) -> Option<Self> {
        let mut frame = Self {
            ready: 0,
            leaving: Vec::new(),
            base: STACK_POINTER,
            height: 8,
            saved: Vec::new(),
        };
        let mut info = InstructionInfoFactory::new();
        let (mut in_prologue, mut leaving_since) = (true, None);
        // How much of the frame the epilogue at hand has given back.
        let mut released = 0;
        for it in Decoder::new(64, code, 0) {
            if it.is_invalid() {
                return None;
            }
            if in_prologue && frame.set_up(&it) {
                frame.ready = it.next_ip();
                continue;
            }
            let flow = it.flow_control();
            in_prologue &= flow == FlowControl::Next;
            let used = info.info(&it).used_registers().iter();
            let mut written =
                used.filter(|it| !matches!(it.access(), OpAccess::Read | OpAccess::CondRead));
            let moves_base = written.any(|it| it.register().full_register() == frame.base.0);
            released += match (it.mnemonic(), it.try_immediate(1)) {
                (Mnemonic::Pop, _) => 8,
                (Mnemonic::Add, Ok(size)) if it.op0_register() == Register::RSP => {
                    i64::from(size as i32)
                }
                _ => 0,
            };
            let is_balanced = frame.base != STACK_POINTER || released + 8 == frame.height;
            match flow {
                // It is a piece of another function, in whose frame it runs.
                FlowControl::Return if !is_balanced => return None,
                FlowControl::Return => {
                    frame.leaving.push(leaving_since.take().unwrap_or(it.ip())..=it.ip())
                }
                FlowControl::Next if moves_base => drop(leaving_since.get_or_insert(it.next_ip())),
                FlowControl::Next => {}
                // The base changed on a path that does not lead straight out.
                _ if leaving_since.is_some() => return None,
                _ => {}
            }
            in_prologue &= !moves_base;
            released = if flow == FlowControl::Return { 0 } else { released };
        }
        (leaving_since.is_none() && !frame.leaving.is_empty()).then_some(frame)
    }

    /// Takes in `it` if it is one of the instructions that set up a frame.
    fn set_up(&mut self, it: &Instruction) -> bool {
        let kept = |register| CALLEE_SAVED.into_iter().find(|kept| kept.0 == register);
        let is_saved = |saved: &[(u16, i64)], number| saved.iter().any(|saved| saved.0 == number);
        let (to, from) = (it.op0_register(), it.op1_register());
        let (register, offset) = match (it.mnemonic(), it.op0_kind()) {
            _ if self.base != STACK_POINTER => return false,
            (Mnemonic::Push, _) if it.stack_pointer_increment() == -8 => {
                self.height += 8;
                (to, 0)
            }
            (Mnemonic::Sub, _)
                if to == Register::RSP
                    && let Ok(size) = it.try_immediate(1) =>
            {
                self.height += i64::from(size as i32);
                return true;
            }
            (Mnemonic::Mov, OpKind::Memory)
                if it.memory_base() == Register::RSP
                    && it.memory_index() == Register::None
                    && kept(from).is_some() =>
            {
                (from, i64::from(it.memory_displacement32() as i32))
            }
            (Mnemonic::Mov, OpKind::Register)
                if from == Register::RSP
                    && let Some(copy) = kept(to) =>
            {
                self.base = copy;
                return true;
            }
            _ => return false,
        };
        let first_save = kept(register).filter(|kept| !is_saved(&self.saved, kept.1));
        self.saved.extend(first_save.map(|kept| (kept.1, offset - self.height)));
        true
    }

    /// The rule for the instruction at `offset` in the function.
    pub fn rule(&self, offset: u64) -> Option<Rule> {
        if offset == 0 {
            return Some(Rule::simple(STACK_POINTER.1, 8, &[]));
        }
        let holds = offset >= self.ready && !self.leaving.iter().any(|it| it.contains(&offset));
        holds.then(|| Rule::simple(self.base.1, self.height, &self.saved))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PUSH_RBP: &[u8] = &[0x55];
    const SUB_RSP_96: &[u8] = &[0x48, 0x83, 0xec, 0x60];
    const SAVE_RBX: &[u8] = &[0x48, 0x89, 0x1c, 0x24];
    const RSP_TO_RBX: &[u8] = &[0x48, 0x89, 0xe3];
    const ALIGN_RSP: &[u8] = &[0x48, 0x81, 0xe4, 0x00, 0xf0, 0xff, 0xff];
    const LOOP: &[u8] = &[0xff, 0xcf, 0x75, 0xfc];
    const RBX_TO_RSP: &[u8] = &[0x48, 0x89, 0xdc];
    const RESTORE_RBX: &[u8] = &[0x48, 0x8b, 0x1c, 0x24];
    const RET: &[u8] = &[0xc3];

    #[test]
    fn a_function_that_moves_its_stack_is_followed_through_the_copy() {
        let parts = [
            PUSH_RBP,
            SUB_RSP_96,
            SAVE_RBX,
            RSP_TO_RBX,
            ALIGN_RSP,
            LOOP,
            RBX_TO_RSP,
            RESTORE_RBX,
            RET,
        ];
        let frame = Frame::of(&parts.concat()).unwrap();
        assert_eq!((frame.base.0, frame.height), (Register::RBX, 112));
        assert_eq!(frame.saved, [(6, -16), (3, -112)]);
        let holds = |offset| frame.rule(offset).is_some();
        assert_eq!([5, 12, 19, 26, 30].map(holds), [false, true, true, true, false]);
    }

    #[test]
    fn a_piece_that_runs_in_another_s_frame_has_no_rule() {
        const POP_RBP: &[u8] = &[0x5d];
        const JUMP_AWAY: &[u8] = &[0xe9, 0, 1, 0, 0];
        assert!(Frame::of(&[PUSH_RBP, LOOP, POP_RBP, RET].concat()).is_some());
        assert_eq!(Frame::of(&[LOOP, POP_RBP, RET].concat()), None);
        assert_eq!(Frame::of(&[LOOP, JUMP_AWAY].concat()), None);
    }

    #[test]
    fn a_function_that_changes_its_frame_later_has_no_rule() {
        assert_eq!(Frame::of(&[LOOP, PUSH_RBP, LOOP, RET].concat()), None);
        assert_eq!(Frame::of(&[SUB_RSP_96, ALIGN_RSP, LOOP, RET].concat()), None);
    }
}
