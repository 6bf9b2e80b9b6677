//! One function's instructions, each with those that can run just before it.

use super::{Code, callee};
use crate::{
    instruction::{Address, Effect, Effects, Expression, Operand, Transfer},
    program::Program,
};

/// Indices have 16 bits, and there are two edges for each node.
const MAX_NODES: usize = 1 << 14;
const MAX_PADDING_INSTRUCTIONS: usize = 32;
/// Without tables, code this far from the entry is taken for another function, or a cold part.
const MAX_FUNCTION_BYTES: u64 = 1 << 16;

/// What the stack pointer or the frame pointer holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pointer {
    Unknown,
    Elsewhere,
    /// So many bytes above the stack pointer at the function's entry.
    Frame(i32),
}

impl Pointer {
    fn plus(self, bytes: i64) -> Self {
        let Self::Frame(offset) = self else { return self };
        bytes.saturating_add(offset.into()).try_into().map_or(Self::Unknown, Self::Frame)
    }
}

/// The two pointers before an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Frame {
    pub(super) sp: Pointer,
    pub(super) fp: Pointer,
}

impl Frame {
    const UNKNOWN: Self = Self { sp: Pointer::Unknown, fp: Pointer::Unknown };

    /// Where `address` points, if its index is 0.
    #[inline(never)]
    pub(super) fn locate(&self, program: &Program, address: Address) -> Pointer {
        match address.base {
            Some(base) if base == program.cpu.sp => self.sp.plus(address.displacement),
            Some(base) if base == program.cpu.fp => self.fp.plus(address.displacement),
            _ => Pointer::Elsewhere,
        }
    }

    fn evaluate(&self, program: &Program, value: Expression) -> Pointer {
        match moved_register(value) {
            Some(address) if address.index.is_none() => self.locate(program, address),
            _ => Pointer::Elsewhere,
        }
    }
}

/// The register that a value is a copy of, and how far it has been moved.
pub(super) fn moved_register(value: Expression) -> Option<Address> {
    use Operand::{Constant, Register};
    match value {
        Expression::Word(Register(from)) => Some(Address::at(from, 0)),
        Expression::Add(Register(from), Constant(bytes)) => Some(Address::at(from, bytes)),
        Expression::Subtract(Register(from), Constant(bytes)) => {
            Some(Address::at(from, bytes.wrapping_neg()))
        }
        Expression::AddressOf(address) => Some(address),
        Expression::Extended(address, _) => Some(address),
        _ => None,
    }
}

/// Room for one instruction. Links count from 1, and 0 is none.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub(super) address: u64,
    pub(super) length: u8,
    /// Whether nothing that was seen leads here, as to an exception's landing pad.
    pub(super) is_root: bool,
    runs_on: bool,
    pub(super) frame: Frame,
    /// The latest of the edges that lead here.
    edge: u16,
    /// The node that first led here.
    pub(super) parent: u16,
    next_in_bucket: u16,
    /// The registers, and the one slot, that a search has looked for here.
    pub(super) sought: (u32, Option<i32>),
    // These belong to the graph, and only borrow the room.
    bucket: u16,
    /// Each one's node, and the next edge that leads to the same place.
    edges: [(u16, u16); 2],
}

impl Node {
    /// What fills the room before its first use.
    pub const EMPTY: Self = Self {
        address: 0,
        length: 0,
        is_root: false,
        runs_on: false,
        frame: Frame::UNKNOWN,
        edge: 0,
        parent: 0,
        next_in_bucket: 0,
        sought: (0, None),
        bucket: 0,
        edges: [(0, 0); 2],
    };
}

pub(super) struct Graph<'a> {
    room: &'a mut [Node],
    count: usize,
    edge_count: usize,
    /// False if the room ran out, or a jump goes to unknown places.
    pub(super) is_whole: bool,
    /// False if such a jump is in another function. It cannot lead back into this one.
    pub(super) are_tail_callees_whole: bool,
    /// The lowest offsets whose addresses are taken: among the locals, and among the arguments.
    pub(super) escapes: [i32; 2],
}

impl<'a> Graph<'a> {
    pub(super) fn new(room: &'a mut [Node]) -> Self {
        let room = room.split_at_mut(room.len().min(MAX_NODES)).0;
        Self {
            room,
            count: 0,
            edge_count: 0,
            is_whole: false,
            are_tail_callees_whole: false,
            escapes: [i32::MAX; 2],
        }
    }

    pub(super) fn nodes(&self) -> &[Node] {
        self.room.get(..self.count).unwrap_or_default()
    }

    pub(super) fn node(&self, link: u16) -> Option<&Node> {
        self.room.get(usize::from(link).checked_sub(1)?)
    }

    pub(super) fn node_mut(&mut self, link: u16) -> Option<&mut Node> {
        self.room.get_mut(usize::from(link).checked_sub(1)?)
    }

    fn bucket(&self, address: u64) -> Option<usize> {
        (address as usize).checked_rem(self.room.len())
    }

    #[inline(never)]
    pub(super) fn find(&self, address: u64) -> Option<u16> {
        let mut link = self.room.get(self.bucket(address)?)?.bucket;
        while self.node(link)?.address != address {
            link = self.node(link)?.next_in_bucket;
        }
        Some(link)
    }

    pub(super) fn ending_at(&self, address: u64) -> Option<u16> {
        let index = self.nodes().iter().position(|node| {
            node.length > 0 && node.address.wrapping_add(node.length.into()) == address
        })?;
        Some(index as u16 + 1)
    }

    /// The node's next predecessor. `after` begins as `None`.
    pub(super) fn predecessor(&self, node: u16, after: &mut Option<u16>) -> Option<u16> {
        let edge = usize::from(after.unwrap_or(self.node(node)?.edge)).checked_sub(1)?;
        let (from, next) = self.room.get(edge / 2)?.edges[edge % 2];
        *after = Some(next);
        Some(from)
    }

    /// `from` is 0 for the entry or a root.
    #[inline(never)]
    pub(super) fn connect(&mut self, from: u16, address: u64, frame: Frame) {
        self.is_whole &= self.try_to_connect(from, address, frame).is_some();
    }

    fn try_to_connect(&mut self, from: u16, address: u64, frame: Frame) -> Option<()> {
        let link = match self.find(address) {
            Some(link) => link,
            None => {
                let (link, bucket) = (self.count as u16 + 1, self.bucket(address)?);
                let (next_in_bucket, is_root) =
                    (self.room.get(bucket)?.bucket, from == 0 && link > 1);
                let node = self.node_mut(link)?;
                *node = Node {
                    address,
                    is_root,
                    frame,
                    parent: from,
                    next_in_bucket,
                    bucket: node.bucket,
                    edges: node.edges,
                    ..Node::EMPTY
                };
                (self.room.get_mut(bucket)?.bucket, self.count) = (link, self.count + 1);
                link
            }
        };
        if from != 0 {
            let (edge, earlier) = (self.edge_count, self.node(link)?.edge);
            self.room.get_mut(edge / 2)?.edges[edge % 2] = (from, earlier);
            self.edge_count += 1;
            self.node_mut(link)?.edge = edge as u16 + 1;
        }
        Some(())
    }
}

impl Code<'_> {
    /// Follows every path from `entry`, through cold parts and tail calls.
    #[inline(never)]
    pub(super) fn explore(&mut self, entry: u64) {
        let graph = &mut self.graph;
        graph.room.iter_mut().for_each(|node| node.bucket = 0);
        (graph.count, graph.edge_count, graph.is_whole, graph.escapes) =
            (0, 0, true, [i32::MAX; 2]);
        graph.are_tail_callees_whole = true;
        graph.connect(0, entry, Frame { sp: Pointer::Frame(0), fp: Pointer::Elsewhere });
        let (mut followed, mut searched, mut end) = (0, 0, None);
        while searched < self.graph.count as u16 {
            if followed < self.graph.count as u16 {
                followed += 1;
                self.follow(followed);
                continue;
            }
            let addresses = self.graph.nodes().iter().map(|node| node.address);
            let end = *end.get_or_insert_with(|| {
                addresses
                    .filter(|at| at.wrapping_sub(entry) < MAX_FUNCTION_BYTES)
                    .max()
                    .unwrap_or(0)
            });
            searched += 1;
            self.add_root_after(searched, entry..end);
        }
    }

    fn follow(&mut self, link: u16) -> Option<()> {
        let Node { address, frame, .. } = *self.graph.node(link)?;
        let mut effects = Effects::new();
        let Some(instruction) = self.program.decode(address, &mut effects) else {
            // Data may follow a call that never returns. Code that is not at hand may lead anywhere.
            self.graph.is_whole &= self.program.is_readable(address);
            return None;
        };
        let mut after = self.frame_after(frame, instruction.transfer, &effects);
        let end = address.wrapping_add(instruction.length.into());
        if instruction.is_predicated() && after != frame {
            after = if instruction.runs_on() { Frame::UNKNOWN } else { frame };
        }
        let (runs_on, target) = match instruction.transfer {
            Transfer::Jump(target) => (instruction.condition.is_some(), Some(target)),
            Transfer::Return { .. }
            | Transfer::TailCall(_)
            | Transfer::Bind(_)
            | Transfer::Trap
            | Transfer::Halt => (instruction.condition.is_some(), None),
            Transfer::Switch { table, entry_bytes } => {
                self.graph.is_whole &= self.follow_switch(link, table, entry_bytes).is_some();
                (false, None)
            }
            Transfer::Call(_) => (!self.program.is_literal(end), None),
            _ => (true, None),
        };
        let node = self.graph.node_mut(link)?;
        (node.length, node.runs_on) = (instruction.length, runs_on);
        if runs_on {
            self.graph.connect(link, end, after);
        }
        match target? {
            Operand::Constant(target) => self.graph.connect(link, target as u64, after),
            // Only an import is reached through a fixed slot.
            Operand::Memory(Address { base: None, index: None, .. }) => {}
            target if self.follow_indirect_jump(link, target).is_some() => {}
            _ => {
                let entry = self.graph.node(1)?.address;
                let other = self.function_by_table(address).filter(|&other| other != entry);
                self.graph.is_whole &= other.is_some();
                self.graph.are_tail_callees_whole = false;
            }
        }
        Some(())
    }

    /// Also notes which addresses in the frame are taken.
    pub(super) fn frame_after(
        &mut self,
        before: Frame,
        transfer: Transfer,
        effects: &Effects,
    ) -> Frame {
        let (program, mut after) = (&self.program, before);
        if let Transfer::Call(target) = transfer {
            let pops = program
                .convention
                .popping
                .as_ref()
                .and_then(|_| callee::summary(program, target).pops);
            return Frame { sp: before.sp.plus(pops.unwrap_or(0).into()), ..before };
        }
        let (sp, fp) = (program.cpu.sp, program.cpu.fp);
        for effect in effects.as_slice() {
            match *effect {
                Effect::Set(Operand::Register(to), value) if to == sp => {
                    after.sp = Some(before.evaluate(program, value))
                        .filter(|&it| it != Pointer::Elsewhere)
                        .unwrap_or(Pointer::Unknown);
                }
                Effect::Set(Operand::Register(to), value) if to == fp => {
                    after.fp = before.evaluate(program, value)
                }
                Effect::Set(_, value) => {
                    if let Some(Pointer::Frame(offset)) =
                        moved_register(value).map(|it| before.locate(program, it))
                    {
                        let lowest = &mut self.graph.escapes[usize::from(offset >= 0)];
                        *lowest = offset.min(*lowest);
                    }
                }
                Effect::Forget(registers) => {
                    after.sp = if registers >> sp.0 & 1 == 1 { Pointer::Unknown } else { after.sp };
                    after.fp =
                        if registers >> fp.0 & 1 == 1 { Pointer::Elsewhere } else { after.fp };
                }
                Effect::Compare(..) => {}
            }
        }
        after
    }

    /// Code of the function that no path reaches is an exception's handler, and may jump back in.
    fn add_root_after(&mut self, link: u16, without_table: core::ops::Range<u64>) -> Option<()> {
        let node = *self.graph.node(link).filter(|node| !node.runs_on && node.length > 0)?;
        let mut gap = node.address.wrapping_add(node.length.into());
        for _ in 0..MAX_PADDING_INSTRUCTIONS {
            let instruction = self
                .graph
                .find(gap)
                .is_none()
                .then(|| self.program.decode(gap, &mut Effects::new()))??;
            if self.program.is_literal(gap) {
                gap = gap.wrapping_add(self.program.cpu.alignment.instruction_bytes);
                continue;
            }
            if !matches!(instruction.transfer, Transfer::Nop | Transfer::Breakpoint) {
                let is_own = match self.entry_by_table(node.address) {
                    None => without_table.contains(&gap),
                    entry => self.entry_by_table(gap) == entry,
                };
                return is_own.then(|| self.graph.connect(0, gap, Frame::UNKNOWN));
            }
            gap = gap.wrapping_add(instruction.length.into());
        }
        None
    }
}
