{# Finds the terms of segments in a tile, with no help from the host, which has not seen the offsets.

   A tile holds `params.length` terms from `params.first` on, for each of some rows of a batch. Only a tile
   of one row is ever a part of it. A segment is short if it lies wholly in the tile and has at most CHUNK
   terms; then one task does it. Any other holds the first or the last term of each chunk that it meets,
   and so is found by a search. No two of those start in one chunk, which therefore names their totals.

   Offsets that are not in order give wrong sums, but bounded work. #}
{% import "entry/elements.wgsl" as elements %}

{% macro declarations() %}
const CHUNK = {{ chunk }}u;
// The rows of `totals`: for a segment that goes on in the next tile, and for one that began before this.
const GOING_ON = 0u;
const BEGUN = 1u;
const FIRST_CHUNK = 2u;

// The terms of a segment that lie in the tile, and whether its first and its last are among them.
struct Run {
    row: u32,
    begin: u32,
    end: u32,
    starts: bool,
    ends: bool,
}

// Offsets are below 2^31, so the low word of each will do.
fn offset_at(k: u32) -> u32 { return offsets[(params.offsets_offset + k) * {{ offsets.words }}u]; }

// How many of the `count` offsets from `first` on are below `bound`.
fn offsets_below(bound: u32, first: u32, count: u32) -> u32 {
    var low = 0u;
    var high = count;
    while low < high {
        let middle = (low + high) / 2u;
        let below = offset_at(first + middle) < bound;
        low = select(low, middle + 1u, below);
        high = select(middle, high, below);
    }
    return low;
}

fn run_of(row: u32) -> Run {
    let batch = row / params.segments;
    let begin = offset_at(row - batch * params.segments);
    let end = offset_at(row - batch * params.segments + 1u);
    let last = params.first + params.length;
    let shift = batch * params.length - params.first;
    let inside = clamp(begin, params.first, last);
    return Run(row, inside + shift, clamp(end, inside, last) + shift, begin >= params.first, end <= last);
}

fn is_short(run: Run) -> bool { return run.starts & run.ends & (run.end - run.begin <= CHUNK); }

// The segment that holds a term of the tile, if any does.
fn run_at(term: u32) -> Run {
    let batch = term / params.length;
    let before = offsets_below(params.first + term - batch * params.length + 1u, 1u, params.segments - 1u);
    return run_of(batch * params.segments + before);
}

fn is_long_at(run: Run, term: u32) -> bool { return (run.begin <= term) & (term < run.end) & !is_short(run); }

fn last_of_chunk(chunk: u32) -> u32 { return min((chunk + 1u) * CHUNK, params.terms) - 1u; }

fn totals_of(run: Run) -> u32 { return select(BEGUN, FIRST_CHUNK + run.begin / CHUNK, run.starts); }
{% endmacro %}

{# `row` is where the sum goes. A task that is not `wanted` has no terms, and writes nothing. #}
{% macro share_of_run() %}
fn share_of_run(run: Run, wanted: bool, row: u32, begin: u32, end: u32) -> Share {
    let skipped = begin % LANES;
    let length = select(0u, end - begin + skipped, wanted & (end > begin));
    let addends = wanted & run.starts & (begin == run.begin);
    return Share(
        select(NO_ROW, row, wanted),
        skipped,
        length,
        0u,
        (length + (LANES - 1u)) / LANES,
        addends,
{% for x in operands %}
        params.{{ x.name }}_offset + {{ "begin - skipped" if loop.index0 < job.varying else "run.row" }},
{% endfor %}
    );
}
{% endmacro %}
