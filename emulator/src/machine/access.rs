//! Loads, stores and atomic updates.

use super::registers::{Origin, lanes_of};
use super::step::Running;
use crate::Fault;
use crate::error::{Checked, Finding};
use crate::memory::{BUFFERS, PRIVATE, Region, SHARED, Scratch, Touch, WIDEST, split_rank};
use crate::profile::Verb;
use crate::program::{Access, Alignment, Function, Inputs, Lanes, Place, Space};
use tilefold_races::Verb::{Update, WriteOfEitherKind};

/// One lane's bytes, in both worlds. There is room to read any part as eight bytes.
type Bytes = [[u8; WIDEST + 8]; 2];

/// Each lane's bytes, on their way between registers and memory.
pub type Staging = [Bytes; 64];

pub const EMPTY: Staging = [[[0; WIDEST + 8]; 2]; 64];

/// Where a lane's access goes.
#[derive(Clone, Copy)]
pub enum Spot<'a> {
    /// A region, an offset in its buffer, and how many of the bytes are inside.
    Global(&'a Region, usize, usize),
    Shared(usize),
    /// The rank of another block of the cluster, and an offset in its shared memory.
    Remote(usize, usize),
    Private(usize),
}

pub fn word_at(bytes: &[u8], offset: usize) -> u64 {
    u64::from_le_bytes(*bytes[offset..].first_chunk().expect("there is room after the last part"))
}

impl<'job> Running<'_, 'job> {
    /// The lanes that take part, and their addresses. A scalar load is one lane's, whichever are active.
    #[inline(always)]
    fn addresses(&mut self, access: &Access, verb: Verb) -> Checked<(u64, Lanes)> {
        if access.parts[0].is_scalar() {
            self.active = 1;
        }
        self.common.races.tick();
        let mut addresses = self.defined(access.base, "makes an address of a value")?;
        let kept = if matches!(access.space, Space::Shared | Space::Cluster | Space::Private) {
            0xffff_ffff
        } else {
            !0
        };
        for address in &mut addresses[..self.lanes()] {
            *address = address.wrapping_add_signed(access.offset) & kept;
        }
        if let Some(recorder) = &mut self.common.recorder {
            recorder.request(access, verb, self.active, &addresses);
        }
        Ok((self.active, addresses))
    }

    #[inline]
    pub(super) fn locate(
        &self,
        access: &Access,
        lane: usize,
        address: u64,
        writes: bool,
    ) -> Checked<Spot<'job>> {
        let (job, bytes) = (self.common.job, access.bytes());
        let (space, address) = match (access.space, address & !0xffff_ffff) {
            (Space::Generic, SHARED) => (Space::Cluster, address - SHARED),
            (Space::Generic, PRIVATE) => (Space::Private, address - PRIVATE),
            (space, _) => (space, address),
        };
        let refuse = |fault: Fault, detail: std::fmt::Arguments<'_>| {
            let action =
                format!("{} {bytes} bytes {detail}", if writes { "writes" } else { "reads" });
            Finding::new(fault, Some(address)).by(self.warp.first + lane, action, self.at)
        };
        let (alignment, needed) = match access.alignment {
            Alignment::Natural => (bytes, bytes),
            Alignment::Relaxed if job.launch.settings.unaligned => (1, bytes),
            Alignment::Relaxed => (bytes.min(4), bytes),
            Alignment::Widened => (access.element.bytes(), 1),
        };
        if address & (alignment as u64 - 1) != 0 {
            return Err(refuse(
                Fault::Misaligned,
                format_args!("that need a multiple of {alignment}"),
            ));
        }
        let interface = &job.kernel.interface;
        let shared_bytes = interface.shared_bytes + job.launch.shared_bytes;
        let within = |address: u64, size: usize, name: &str| match address as usize {
            offset if offset + bytes <= size => Ok(offset),
            _ => {
                Err(refuse(Fault::OutOfBounds, format_args!("of {name} memory, which has {size}")))
            }
        };
        match space {
            Space::Shared => within(address, shared_bytes, "shared").map(Spot::Shared),
            Space::Cluster => {
                let ((rank, offset), cluster) = (split_rank(address), &self.common.cluster);
                let offset = within(offset, shared_bytes, "shared")?;
                match rank.map_or(cluster.own, |rank| rank as usize) {
                    rank if rank == cluster.own => Ok(Spot::Shared(offset)),
                    rank if rank < cluster.blocks() => Ok(Spot::Remote(rank, offset)),
                    rank => Err(refuse(
                        Fault::OutOfBounds,
                        format_args!("in block {rank} of a cluster of {}", cluster.blocks()),
                    )),
                }
            }
            Space::Private => {
                within(address, interface.private_bytes, "private").map(Spot::Private)
            }
            Space::Global | Space::Generic => {
                let allowed = job.regions.iter().filter(|region| region.writable || !writes);
                for region in allowed {
                    if let Some(offset) = region.find(address, needed) {
                        let inside = bytes.min((region.addresses.end - address) as usize);
                        return Ok(Spot::Global(region, offset, inside));
                    }
                }
                let is_readable =
                    job.regions.iter().any(|region| region.find(address, needed).is_some());
                let place = if is_readable { "that are read-only" } else { "outside every buffer" };
                Err(refuse(Fault::OutOfBounds, format_args!("{place}")))
            }
        }
    }

    pub(super) fn touch(&self, access: &Access, lane: usize) -> Touch {
        let is_strong = self.common.job.kernel.model.is_strong(access, self.at);
        self.common.races.touch(self.warp.first + lane, self.at, is_strong)
    }

    /// Reads into the lane's staging, and says why the worlds differ in it. If they do not, only the
    /// first is filled in.
    #[inline]
    pub(super) fn fetch(
        &mut self,
        access: &Access,
        lane: usize,
        spot: Spot<'_>,
    ) -> Checked<Option<Origin>> {
        let (len, at, touch) = (access.bytes(), self.at as u32, self.touch(access, lane));
        let common = &mut *self.common;
        let [first, second] = &mut common.staging[lane];
        let (memory, offset, unwritten): (&mut Scratch, _, _) = match spot {
            Spot::Global(region, offset, inside) => {
                region.buffer.read(offset, &mut first[..inside]);
                if region.addresses.start >= BUFFERS {
                    common.counts.bytes_read += inside as u64;
                    common.counts.bytes_read_wide += if len >= 16 { inside as u64 } else { 0 };
                }
                if inside == len {
                    return Ok(None);
                }
                *second = *first;
                first[inside..len].fill(0);
                second[inside..len].fill(0x7f);
                return Ok(Some(Origin::PastTheEnd(at)));
            }
            Spot::Shared(offset) => {
                common.races.read(offset..offset + len, touch)?;
                if common.cluster.blocks() > 1 {
                    let place = (common.cluster.own, offset..offset + len);
                    common.cluster.visit(place, touch, false, &common.races)?;
                }
                (&mut common.shared, offset, Origin::Shared(at))
            }
            Spot::Remote(rank, offset) => {
                common.cluster.visit((rank, offset..offset + len), touch, false, &common.races)?;
                (common.cluster.shared(rank), offset, Origin::Shared(at))
            }
            Spot::Private(offset) => (&mut self.warp.private[lane], offset, Origin::Private(at)),
        };
        let worlds = memory.read(offset, len);
        first[..len].copy_from_slice(worlds[0]);
        if worlds[0] == worlds[1] {
            return Ok(None);
        }
        second[..len].copy_from_slice(worlds[1]);
        Ok(common.stored.filter(|_| memory.is_written(offset, len)).or(Some(unwritten)))
    }

    /// Writes from the lane's staging. With an `origin`, that has a second world.
    #[inline]
    fn deliver(
        &mut self,
        access: &Access,
        lane: usize,
        spot: Spot<'_>,
        origin: Option<Origin>,
    ) -> Checked {
        let (len, touch) = (access.bytes(), self.touch(access, lane));
        let common = &mut *self.common;
        let worlds =
            [0, usize::from(origin.is_some())].map(|world| &common.staging[lane][world][..len]);
        let origin = origin.filter(|_| worlds[0] != worlds[1]);
        match (spot, origin) {
            (Spot::Global(..), Some(origin)) => {
                return Err(self.misuse(origin, 1 << lane, "stores a value"));
            }
            (Spot::Global(region, offset, _), None) => {
                if let Some(session) = common.job.session.filter(|_| access.is_strong) {
                    session.will_write(&region.buffer, offset, len);
                }
                region.buffer.write(offset, worlds[0]);
                common.counts.bytes_written += len as u64;
                common.counts.bytes_written_wide += if len >= 16 { len as u64 } else { 0 };
            }
            (Spot::Shared(offset), _) => {
                let changes_nothing = common.shared.read(offset, len) == worlds;
                common.races.write(offset..offset + len, touch, changes_nothing)?;
                if common.cluster.blocks() > 1 {
                    let place = (common.cluster.own, offset..offset + len);
                    common.cluster.visit(place, touch, true, &common.races)?;
                }
                common.shared.write(offset, worlds);
            }
            (Spot::Remote(rank, offset), _) => {
                common.cluster.visit((rank, offset..offset + len), touch, true, &common.races)?;
                common.cluster.shared(rank).write(offset, worlds);
            }
            (Spot::Private(offset), _) => self.warp.private[lane].write(offset, worlds),
        }
        common.stored = origin.or(common.stored);
        Ok(())
    }

    /// Moves the staging of `lanes` into the access's registers. `differing` lanes have two worlds.
    fn unpack(&mut self, access: &Access, lanes: u64, differing: u64, origin: Option<Origin>) {
        let (common, element) = (&mut *self.common, access.element);
        let results = &mut common.workspace.results;
        for (number, &part) in access.parts.iter().enumerate() {
            let value = |lane: usize, world: u64| {
                element.extend(word_at(
                    &common.staging[lane][world as usize],
                    number * element.bytes(),
                ))
            };
            lanes_of(lanes).for_each(|lane| results[0][lane] = value(lane, 0));
            let Some(origin) = origin else {
                self.warp.registers.write(part, &results[0], lanes);
                continue;
            };
            lanes_of(lanes).for_each(|lane| results[1][lane] = value(lane, differing >> lane & 1));
            self.warp.registers.write_both(part, results, lanes, origin);
        }
    }

    /// Notes what a strong access saw, so that a loop that sees it again is known to wait.
    fn poll(&mut self, lane: usize, address: u64, len: usize) {
        let seen = self.common.staging[lane][0][..len].iter().map(|&byte| u64::from(byte));
        let mix =
            |hash: u64, part: u64| (hash ^ part).wrapping_mul(0x100_0000_01b3).rotate_left(29);
        self.warp.polled[0] = seen.chain([address, 1]).fold(self.warp.polled[0], mix);
    }

    pub fn load(&mut self, access: &Access) -> Checked {
        let (lanes, addresses) = self.addresses(access, Verb::Load)?;
        let job = self.common.job;
        let _in_one_order = access.is_strong.then(|| job.atomics.lock());
        self.observe(access, job.kernel.model.load(access, self.at), &addresses);
        if self.load_together(access, &addresses)? {
            return Ok(());
        }
        let (mut differing, mut origin) = (0, None);
        for lane in lanes_of(lanes) {
            let spot = self.locate(access, lane, addresses[lane], false)?;
            if let Some(why) = self.fetch(access, lane, spot)? {
                (differing, origin) = (differing | 1 << lane, Some(why));
            }
            if access.is_strong {
                self.poll(lane, addresses[lane], access.bytes());
            }
        }
        self.unpack(access, lanes, differing, origin);
        Ok(())
    }

    pub fn store(&mut self, access: &Access) -> Checked {
        let (lanes, addresses) = self.addresses(access, Verb::Store)?;
        let (job, model) = (self.common.job, &self.common.job.kernel.model);
        let verb = model.store(access);
        let may_release = verb == WriteOfEitherKind && model.synchronises && job.checker.is_some();
        let _in_one_order = (access.is_strong || may_release).then(|| job.atomics.lock());
        self.observe(access, verb, &addresses);
        let (count, registers, mut origin) = (self.lanes(), &mut self.warp.registers, None);
        if access.parts.iter().any(|&part| registers.differs(part, lanes)) {
            for &part in &access.parts {
                origin = origin.or(registers.expose(part, lanes, self.at));
            }
        }
        if origin.is_none() && self.store_together(access, &addresses) {
            return Ok(());
        }
        let (registers, values) = (&self.warp.registers, &mut self.common.workspace.values[0]);
        for world in 0..=usize::from(origin.is_some()) {
            for (number, &part) in access.parts.iter().enumerate() {
                registers.read(world, part, &mut values[..count]);
                for lane in lanes_of(lanes) {
                    let bytes =
                        &mut self.common.staging[lane][world][number * access.element.bytes()..];
                    bytes[..8].copy_from_slice(&values[lane].to_le_bytes());
                }
            }
        }
        // After a butterfly each lane has the total, rounded in an order of its own, and Triton has
        // them all store it in one place. That is no race: as on hardware, one of the values stays.
        let may_repeat = self.warp.has_shuffled && access.space == Space::Shared;
        let is_replaced = |&lane: &usize| {
            may_repeat
                && lanes_of(lanes >> lane >> 1).any(|n| addresses[lane + 1 + n] == addresses[lane])
        };
        lanes_of(lanes).filter(|lane| !is_replaced(lane)).try_for_each(|lane| {
            let spot = self.locate(access, lane, addresses[lane], true)?;
            self.deliver(access, lane, spot, origin)
        })
    }

    pub fn atomic(&mut self, access: &Access, update: &Function, operands: &[Place]) -> Checked {
        let (lanes, addresses) = self.addresses(access, Verb::Update)?;
        let (job, count, mut origin) = (self.common.job, self.lanes(), None);
        let mut given = [[[0; 64]; 2]; 2];
        for (&operand, given) in operands.iter().zip(&mut given) {
            origin = origin.or(self.warp.registers.expose(operand, lanes, self.at));
            (0..2).for_each(|world| {
                self.warp.registers.read(world, operand, &mut given[world][..count])
            });
        }
        let _in_one_order = job.atomics.lock();
        self.observe(access, Update, &addresses);
        let (mut olds, counts) = ([[0; 64]; 2], self.common.counts);
        for lane in lanes_of(lanes) {
            let spot = self.locate(access, lane, addresses[lane], true)?;
            let found = self.fetch(access, lane, spot)?;
            self.poll(lane, addresses[lane], access.bytes());
            for (world, olds) in olds.iter_mut().enumerate() {
                let bytes = &self.common.staging[lane][world & usize::from(found.is_some())];
                olds[lane] = access.element.extend(word_at(bytes, 0));
            }
            for world in 0..2 {
                let (values, mut new) = (&mut self.common.workspace.values, [0]);
                values[0][0] = olds[world][lane];
                (values[1][0], values[2][0]) = (given[0][world][lane], given[1][world][lane]);
                let approximation = job.launch.settings.approximation;
                (update.body)(&Inputs { values, active: 1, absent: 0, approximation }, &mut new);
                self.common.staging[lane][world][..8].copy_from_slice(&new[0].to_le_bytes());
            }
            if let Some(recorder) = &mut self.common.recorder
                && access.element.extend(word_at(&self.common.staging[lane][0], 0)) != olds[0][lane]
            {
                recorder.changes_memory();
            }
            origin = found.or(origin);
            self.deliver(access, lane, spot, origin)?;
        }
        // An update counts as neither a read nor a write.
        self.common.counts = counts;
        match origin {
            Some(origin) => self.warp.registers.write_both(access.parts[0], &olds, lanes, origin),
            None => self.warp.registers.write(access.parts[0], &olds[0], lanes),
        }
        Ok(())
    }
}
