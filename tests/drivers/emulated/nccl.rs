//! The part of NCCL that tilefold uses, for ranks that are threads and share the one GPU.
//!
//! It takes only bytes. It is an error, where NCCL might hang, to send outside a group, to receive another
//! count than was sent, or to wait for two minutes.

use crate::gpu::{Failure, Handle, Outcome, ensure, gpu};
use crate::pointers::{download, put, upload};
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

/// It has the number of `ncclUnhandledCudaError`. Most others are no result of NCCL's.
const FAILED: Failure = Failure::InvalidValue;
const UINT8: u32 = 1;

#[repr(C)]
struct Id([u8; 128]);

#[derive(Clone, Copy)]
struct Comm {
    id: usize,
    rank: i32,
    size: i32,
}

/// A send or a receive.
struct Transfer {
    comm: Comm,
    peer: i32,
    address: u64,
    len: usize,
    stream: Handle,
}

/// What is on its way, by the communicators' id, the sender and the receiver.
type Messages = BTreeMap<(usize, i32, i32), VecDeque<Vec<u8>>>;

static MESSAGES: Mutex<Messages> = Mutex::new(BTreeMap::new());
static ARRIVAL: Condvar = Condvar::new();

thread_local! {
    /// The sends and the receives of the group that is open.
    static GROUP: RefCell<Option<[Vec<Transfer>; 2]>> = const { RefCell::new(None) };
}

fn send(Transfer { comm, peer, address, len, stream }: Transfer) -> Outcome {
    let mut bytes = vec![0; len];
    // SAFETY: there are that many bytes.
    unsafe { download(bytes.as_mut_ptr(), address, len, stream) }.or(Err(FAILED))?;
    MESSAGES.lock().unwrap().entry((comm.id, comm.rank, peer)).or_default().push_back(bytes);
    ARRIVAL.notify_all();
    Ok(())
}

fn receive(Transfer { comm, peer, address, len, stream }: Transfer) -> Outcome {
    let (route, patience) = ((comm.id, peer, comm.rank), Duration::from_secs(120));
    let is_absent = |all: &mut Messages| all.entry(route).or_default().is_empty();
    let waited = ARRIVAL.wait_timeout_while(MESSAGES.lock().unwrap(), patience, is_absent);
    let bytes = waited.unwrap().0.entry(route).or_default().pop_front();
    let bytes = bytes.filter(|bytes| bytes.len() == len).ok_or(FAILED)?;
    // SAFETY: there are that many bytes.
    unsafe { upload(address, bytes.as_ptr(), len, stream) }.or(Err(FAILED))
}

/// Adds a send, which is 0, or a receive to the open group.
fn post(which: usize, kind: u32, transfer: Transfer) -> Outcome {
    ensure(kind == UINT8 && (0..transfer.comm.size).contains(&transfer.peer), FAILED)?;
    GROUP.with_borrow_mut(|group| group.as_mut().map(|it| it[which].push(transfer)).ok_or(FAILED))
}

exports! {
    fn ncclGetUniqueId(id: *mut Id) {
        let mut bytes = [0; 128];
        bytes[..8].copy_from_slice(&gpu().new_handle().to_ne_bytes());
        put(id, Id(bytes))
    }
    fn ncclCommInitRank(comm: *mut *mut Comm, size: i32, id: Id, rank: i32) {
        ensure((0..size).contains(&rank), FAILED)?;
        let id = usize::from_ne_bytes(*id.0.first_chunk().unwrap());
        put(comm, Box::into_raw(Box::new(Comm { id, rank, size })))
    }
    fn ncclCommAbort(comm: *mut Comm) {
        drop(Box::from_raw(comm));
        Ok(())
    }

    fn ncclAllGather(own: u64, all: u64, len: usize, kind: u32, comm: *const Comm, stream: Handle) {
        ensure(kind == UINT8, FAILED)?;
        let with = |peer: i32, address: u64| Transfer { comm: *comm, peer, address, len, stream };
        (0..(*comm).size).try_for_each(|peer| send(with(peer, own)))?;
        (0..(*comm).size).try_for_each(|peer| receive(with(peer, all + peer as u64 * len as u64)))
    }

    fn ncclGroupStart() { ensure(GROUP.replace(Some(Default::default())).is_none(), FAILED) }
    fn ncclSend(address: u64, len: usize, kind: u32, peer: i32, comm: *const Comm, stream: Handle) {
        post(0, kind, Transfer { comm: *comm, peer, address, len, stream })
    }
    fn ncclRecv(address: u64, len: usize, kind: u32, peer: i32, comm: *const Comm, stream: Handle) {
        post(1, kind, Transfer { comm: *comm, peer, address, len, stream })
    }
    fn ncclGroupEnd() {
        let [sends, receives] = GROUP.take().ok_or(FAILED)?;
        sends.into_iter().try_for_each(send)?;
        receives.into_iter().try_for_each(receive)
    }
}
