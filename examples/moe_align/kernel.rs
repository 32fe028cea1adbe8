use tilefold::scan::{Scan, ScanScratch};
use tilefold::sort::{Order, SortScratch, sort_pairs};
use tilefold::{distribution::Blocked, prelude::*};

pub const EXPERTS: usize = 256;
/// The expert of a block that has no tokens.
pub const UNUSED: u32 = u32::MAX;

/// A thread for each expert.
type Experts = Blocked<S<1, EXPERTS>, EXPERTS>;
/// The choices that are sorted at a time.
type Chunk = Blocked<S<1, 512>, EXPERTS>;

/// Groups the tokens by expert, so that each `block` of rows of a matrix product has one expert.
///
/// `choices` has the experts that the tokens chose, as one vector; one from `EXPERTS` on is dropped. `sorted`
/// gets the places in it of each expert's choices, in their order, and each expert's are padded to whole
/// blocks with the length of `choices`. `owners` gets the expert of each block, and `total` the padded
/// length. The rest of `sorted` is padding, and the rest of `owners` is `UNUSED`.
#[kernel(threads = EXPERTS)]
#[expect(clippy::too_many_arguments, reason = "three are shared memory")]
pub fn moe_align(
    choices: View<u32>,
    block: u32,
    sorted: ViewMut<u32>,
    owners: ViewMut<u32>,
    total: ViewMut<u32>,
    mut counts: Shared<u32, S<EXPERTS>>,
    mut scanning: ScanScratch<Experts, u32>,
    mut sorting: SortScratch<Chunk>,
) {
    let (offsets, padding) = (Scan::new(Sum).exclusive(), choices.cols() as u32);
    let chunk = |origin| choices.load::<Chunk>(origin).mask(|expert, _| expert < EXPERTS as u32);

    counts.fill(0);
    for origin in choices.tile_origins::<Chunk>(0) {
        chunk(origin).sweep(|expert, _| _ = counts.atomic_add(expert as usize, 1));
    }
    let (sizes, mut end) = (counts.load::<Experts>(), Tile::splat(0));
    let padded = sizes.map(|size| size.next_multiple_of(block));
    let mut next = offsets.run_from(&padded, &mut end, &mut scanning);

    next.zip(&sizes, |start, size| (start, start + size)).sweep(|(start, stop), [_, expert]| {
        (stop..stop.next_multiple_of(block)).for_each(|at| sorted.set([at as usize], padding));
        (start / block..stop.div_ceil(block))
            .for_each(|at| owners.set([at as usize], expert as u32));
    });
    total.store(&end, [0]);
    let (end, blocks) = (end.value() as usize, (end.value() / block) as usize);
    block_stride(sorted.cols().saturating_sub(end)).for_each(|i| sorted.set([end + i], padding));
    block_stride(owners.cols().saturating_sub(blocks))
        .for_each(|i| owners.set([blocks + i], UNUSED));

    // A place that an atomic hands out would differ from run to run. One in a stable sort does not.
    for origin in choices.tile_origins::<Chunk>(0) {
        let experts = chunk(origin);
        let tokens = experts.map_at(|_, [_, col]| (origin[1] + col) as u32);
        let (experts, tokens) = sort_pairs(&experts, &tokens, Order::Ascending, &mut sorting);
        counts.fill(0);
        experts.sweep(|expert, _| _ = counts.atomic_add(expert as usize, 1));
        let sizes = counts.load::<Experts>();
        // How far each expert's choices move, from their place in the chunk to that in `sorted`.
        counts.store(&(&next - offsets.run(&sizes, &mut scanning)));
        let pairs = experts.zip(&tokens, |expert, token| (counts[expert as usize], token));
        sorted.scatter(&pairs, |(shift, token), [_, place]| ([shift as usize + place], token));
        next += sizes;
    }
}
