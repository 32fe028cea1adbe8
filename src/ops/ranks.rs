//! The processes that each hold a shard of an axis, and how they agree on a call.

use super::layout::invalid;
use crate::{Buffer, Device, Error};

/// A transport between the *ranks* that share an operation, such as NCCL.
///
/// One axis is cut into a shard for each rank, in the order of the ranks. Shards may be of any lengths,
/// and empty. Each rank sets up the same [`Reproducible`](super::Reproducible) call on its own shard, and
/// ends it with `run_sharded`. Kernels make a small partial for each row, the transport gathers those, and
/// kernels go on from them. The results have the bits of the same call on the whole axis.
///
/// A call starts with a round that the host waits for. If the ranks differ in the operation, the type, the
/// other axes or an option, or if one refuses its arguments, then all return an error.
pub trait Ranks {
    /// This rank's number, from 0.
    fn rank(&self) -> usize;

    /// How many there are.
    fn size(&self) -> usize;

    /// Fills `all` with the bytes of each rank's `own`, in the order of the ranks. Those are equally many,
    /// and not none.
    ///
    /// It must follow the launches so far on the buffers' device, and precede the later ones, as a
    /// collective on that stream does, or a copy through the host. Both buffers may be dropped at once.
    fn all_gather(&mut self, own: &Buffer<u8>, all: &mut Buffer<u8>) -> Result<(), Error>;
}

/// Of the header, and of every partial that follows it.
const VERSION: u8 = 1;

/// A header has the version, whether the rank refused, the shard's length at byte 8, and then text.
const HEADER_BYTES: usize = 256;
const TEXT: usize = 16;

/// What a rank brings to a call.
pub(super) struct Offer {
    /// All that must be the same on every rank, in words. Only its first 240 bytes count.
    pub terms: String,
    /// The length of its shard.
    pub len: usize,
}

/// Where this rank's shard lies.
#[derive(Clone, Copy)]
pub(super) struct Shard {
    pub first: usize,
    /// The length of the whole axis.
    pub whole: usize,
}

/// The bytes of each rank's `own`.
pub(super) fn gather(
    ranks: &mut dyn Ranks,
    device: &Device,
    own: &Buffer<u8>,
) -> Result<Buffer<u8>, Error> {
    let mut all = device.zeros(own.len().saturating_mul(ranks.size()))?;
    let len = all.len();
    ranks.all_gather(own, &mut all)?;
    if all.len() != len {
        return invalid("the transport replaced the buffer that it was to fill".into());
    }
    Ok(all)
}

/// The first round of a sharded call. A rank that has refused its arguments takes part too, so that no
/// other is left waiting.
pub(super) fn agree(
    ranks: &mut dyn Ranks,
    device: &Device,
    offer: Result<Offer, Error>,
) -> Result<Shard, Error> {
    let (rank, size) = (ranks.rank(), ranks.size());
    if rank >= size {
        return invalid(format!("there is no rank {rank} among {size}"));
    }
    let (text, len) = match &offer {
        Ok(Offer { terms, len }) => (terms.clone(), *len as u64),
        Err(error) => (error.to_string(), 0),
    };
    let mut own = vec![VERSION, u8::from(offer.is_err()), 0, 0, 0, 0, 0, 0];
    own.extend(len.to_le_bytes().into_iter().chain(text.bytes()));
    own.resize(HEADER_BYTES, 0);
    let all = gather(ranks, device, &device.upload(&own)?)?.to_vec()?;
    offer?;

    let words = |header: &[u8]| String::from_utf8_lossy(&header[TEXT..]).replace('\0', "");
    let headers = || all.chunks(HEADER_BYTES).enumerate();
    if let Some((other, header)) = headers().find(|(_, header)| header[0] != VERSION) {
        return invalid(format!(
            "rank {other} exchanges partials of version {}, and rank {rank} of version {VERSION}",
            header[0]
        ));
    }
    if let Some((other, header)) = headers().find(|(_, header)| header[1] != 0) {
        return invalid(format!("rank {other} refused its arguments: {}", words(header)));
    }
    if let Some((other, header)) = headers().find(|(_, header)| header[TEXT..] != own[TEXT..]) {
        return invalid(format!(
            "the ranks disagree: rank {rank} calls {}, and rank {other} calls {}",
            words(&own),
            words(header)
        ));
    }
    let len = |(_, header): (usize, &[u8])| {
        u64::from_le_bytes(header[8..TEXT].try_into().expect("eight bytes")) as usize
    };
    let sum = |count: usize| headers().take(count).map(len).fold(0, usize::saturating_add);
    Ok(Shard { first: sum(rank), whole: sum(size) })
}

/// Tells the other ranks that this one has refused its arguments, and gives its `error`.
pub(super) fn refuse<T>(ranks: &mut dyn Ranks, device: &Device, error: Error) -> Result<T, Error> {
    agree(ranks, device, Err(error)).map(|_| unreachable!("a refusal is never agreed to"))
}

/// The error of a sharded call of an operation in its default form.
pub(super) fn not_reproducible() -> Error {
    Error::Invalid(
        "only a reproducible operation can be sharded: declare it as `Reproducible<..>`".into(),
    )
}
