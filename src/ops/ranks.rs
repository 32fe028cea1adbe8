//! The processes that each hold a shard of an axis, and how they agree on a call.

use super::layout::invalid;
use crate::element::{Value, for_each_word};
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

    /// Fills `all` with the bytes of each rank's `own`, in the order of the ranks. `own` has the same
    /// length on every rank, and is never empty.
    ///
    /// It must follow the launches so far on the buffers' device, and precede the later ones, as a
    /// collective on that stream does, or a copy through the host. Both buffers may be dropped at once.
    /// Report a failure as [`Error::Io`].
    fn all_gather(&mut self, own: &Buffer<u8>, all: &mut Buffer<u8>) -> Result<(), Error>;

    /// Cuts `sent` into an equal part for each rank, and fills `received` with the part that each has for
    /// this one. Both are as long on every rank, and the rest is as for [`all_gather`](Self::all_gather).
    ///
    /// Only [`run_across`](super::Reduce::run_across) needs it. By default it is an error.
    fn all_to_all(&mut self, sent: &Buffer<u8>, received: &mut Buffer<u8>) -> Result<(), Error> {
        let _ = (sent, received);
        Err(Error::Unavailable("this transport has no `all_to_all`".into()))
    }

    /// What the Python package has the ranks compare, beside what the call itself does.
    #[doc(hidden)]
    fn __terms(&self) -> &str {
        ""
    }

    /// Tells that package the length of each rank's shard.
    #[doc(hidden)]
    fn __agreed(&mut self, _lens: &[usize]) -> Result<(), Error> {
        Ok(())
    }
}

impl dyn Ranks + '_ {
    /// Takes the place of a sharded call that this rank cannot set up, so that the others get an error and
    /// are not left waiting. It gives `why` back, unless the transport fails.
    pub fn refuse(&mut self, device: &Device, why: Error) -> Error {
        Headers::gather(self, device, Err(&why)).err().unwrap_or(why)
    }
}

/// Of the header, and of every partial that follows it.
const VERSION: u8 = 1;

/// A header has the version, whether the rank refused, and from these bytes on: the shard's length, a digest
/// of the text, and as much of the text as fits.
const LEN: usize = 8;
const DIGEST: usize = 16;
const TEXT: usize = 24;
const HEADER_BYTES: usize = 256;

/// What a rank brings to a call.
pub(super) struct Offer {
    /// All that must be the same on every rank, in words.
    pub terms: String,
    /// The length of its shard.
    pub len: usize,
}

/// How the axis is cut. A transport's later answers cannot change it.
pub(super) struct Cut {
    pub rank: usize,
    /// The length of each rank's shard.
    pub lens: Vec<usize>,
}

impl Cut {
    pub fn start_of(&self, rank: usize) -> usize {
        self.lens[..rank].iter().copied().fold(0, usize::saturating_add)
    }

    pub fn whole(&self) -> usize {
        self.start_of(self.lens.len())
    }

    /// The bytes of each rank's `own`.
    pub fn gather(
        &self,
        ranks: &mut dyn Ranks,
        device: &Device,
        own: &Buffer<u8>,
    ) -> Result<Buffer<u8>, Error> {
        filled(device, own.len().saturating_mul(self.lens.len()), |all| ranks.all_gather(own, all))
    }
}

/// What ranks compare of an array.
pub(super) fn fingerprint<V: Value>(values: &[V]) -> String {
    let mut bytes = Vec::new();
    for &value in values {
        for_each_word(value, |_, word| bytes.extend(word.to_le_bytes()));
    }
    format!("#{:016x}", digest(&bytes))
}

/// FNV-1a, which is the same in every build.
fn digest(bytes: &[u8]) -> u64 {
    let mix = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, mix)
}

/// `T` without its path, which may differ between builds.
pub(super) fn element_name<T>() -> &'static str {
    std::any::type_name::<T>().rsplit(':').next().unwrap_or_default()
}

/// A new buffer that a transport has filled.
pub(super) fn filled(
    device: &Device,
    len: usize,
    fill: impl FnOnce(&mut Buffer<u8>) -> Result<(), Error>,
) -> Result<Buffer<u8>, Error> {
    let mut buffer = device.zeros(len)?;
    fill(&mut buffer)?;
    if buffer.len() != len {
        return invalid("the transport replaced the buffer that it was to fill".into());
    }
    Ok(buffer)
}

/// The first round of a sharded call. A rank that has refused its arguments takes part too, so that no
/// other is left waiting.
pub(super) fn agree_on<C>(
    ranks: &mut dyn Ranks,
    device: &Device,
    call: Result<C, Error>,
    offer: impl FnOnce(&C) -> Offer,
) -> Result<(C, Cut), Error> {
    let headers = Headers::gather(ranks, device, call.as_ref().map(offer))?;
    let (call, cut) = (call?, headers.cut()?);
    ranks.__agreed(&cut.lens)?;
    Ok((call, cut))
}

/// What every rank has said in the first round.
struct Headers {
    rank: usize,
    all: Vec<u8>,
}

impl Headers {
    fn gather(
        ranks: &mut dyn Ranks,
        device: &Device,
        offer: Result<Offer, &Error>,
    ) -> Result<Headers, Error> {
        let (rank, size) = (ranks.rank(), ranks.size());
        if rank >= size {
            return invalid(format!("there is no rank {rank} among {size}"));
        }
        let mut own = vec![VERSION, u8::from(offer.is_err())];
        let (terms, len) = match offer {
            Ok(Offer { terms, len }) => (format!("{}{terms}", ranks.__terms()), len),
            Err(error) => (error.to_string(), 0),
        };
        own.resize(LEN, 0);
        own.extend([len as u64, digest(terms.as_bytes())].into_iter().flat_map(u64::to_le_bytes));
        own.extend(terms.bytes());
        own.resize(HEADER_BYTES, 0);
        let own = device.upload(&own)?;
        let all =
            filled(device, size.saturating_mul(HEADER_BYTES), |all| ranks.all_gather(&own, all))?;
        Ok(Headers { rank, all: all.to_vec()? })
    }

    fn cut(&self) -> Result<Cut, Error> {
        let (rank, own) = (self.rank, &self.all[self.rank * HEADER_BYTES..][..HEADER_BYTES]);
        let words = |header: &[u8]| String::from_utf8_lossy(&header[TEXT..]).replace('\0', "");
        let headers = || self.all.chunks(HEADER_BYTES).enumerate();
        if let Some((other, _)) = headers().find(|(_, header)| header[0] == 0) {
            return invalid(format!(
                "the transport's `all_gather` delivered nothing from rank {other}"
            ));
        }
        if let Some((other, header)) = headers().find(|(_, header)| header[0] != VERSION) {
            return invalid(format!(
                "rank {other} exchanges partials of version {}, and rank {rank} of version {VERSION}",
                header[0]
            ));
        }
        if let Some((other, header)) = headers().find(|(_, header)| header[1] != 0) {
            return invalid(format!("rank {other} refused its arguments: {}", words(header)));
        }
        if let Some((other, header)) =
            headers().find(|(_, header)| header[DIGEST..] != own[DIGEST..])
        {
            return invalid(format!(
                "the ranks disagree: rank {rank} calls {}, and rank {other} calls {}",
                words(own),
                words(header)
            ));
        }
        let len = |(_, header): (usize, &[u8])| {
            u64::from_le_bytes(header[LEN..DIGEST].try_into().expect("eight bytes")) as usize
        };
        Ok(Cut { rank, lens: headers().map(len).collect() })
    }
}

/// The error of a sharded call of an operation in its default form.
pub(super) fn not_reproducible() -> Error {
    Error::Invalid(
        "only a reproducible operation can be sharded: declare it as `Reproducible<..>`".into(),
    )
}
