//! Small kernels whose results, counts and faults can be worked out by hand.

use super::{Fault, Launch, Machine};
use crate::counts::KernelCounts;
use crate::ptx::Module;
use crate::settings::Settings;

const WORDS: usize = 2048;
/// The instructions before a test's own. The address of `tile` is a constant, and the last `ret` jumps nowhere.
const AROUND: u64 = 4;

/// Runs `body` with the thread's number in `%r1`, an array of `WORDS` in `%rd1`, and the thread's own word of it in
/// `%rd2`. Returns the array.
fn run(blocks: u32, threads: u32, body: &str) -> Result<(Vec<u32>, KernelCounts), Fault> {
    let text = format!(
        ".version 8.0
.func (.param .b32 result) twice(.param .b32 given)
{{
  ld.param.u32 %r1, [given]; shl.b32 %r2, %r1, 1; st.param.b32 [result+0], %r2; ret;
}}
.visible .entry test(.param .u64 array)
{{
  .shared .align 16 .b8 tile[8192]; .local .align 4 .b8 depot[8];
  mov.u32 %r1, %tid.x; mov.u32 %r9, tile; ld.param.u64 %rd1, [array]; mul.wide.u32 %rd3, %r1, 4; add.s64 %rd2, %rd1, %rd3;
  {body}
  ret;
}}"
    );
    let kernel = Module::parse(&text)?.link("test").unwrap()?;
    let settings = Settings { races: true, log: Some(String::new()), ..Settings::from_environment() };
    let mut machine = Machine::default();
    let array = machine.heap.allocate(0, 4 * WORDS);
    let (blocks, threads, argument) = ([blocks, 1, 1], [threads, 1, 1], &array.to_le_bytes());
    let counts =
        machine.run(&Launch { kernel: &kernel, device: 0, blocks, threads, dynamic_shared: 0, argument }, &settings)?;
    let bytes = machine.heap.slice(0, array, 4 * WORDS).unwrap();
    Ok((bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect(), counts))
}

#[test]
fn instructions_give_what_the_manual_defines() {
    for (instructions, expected) in [
        ("fma.rn.f32 %r2, 0f3F800001, 0f3F7FFFFE, 0fBF800000", (-(2f32.powi(-46))).to_bits()),
        ("add.rn.f32 %r2, 0f7F800000, 0fFF800000", 0x7FFF_FFFF),
        ("mul.rn.f32 %r2, 0f00800000, 0f3F000000", 0x0040_0000),
        ("min.f32 %r2, 0f7FC00000, 0f40000000", 0x4000_0000),
        ("min.f32 %r2, 0f00000000, 0f80000000", 0x8000_0000),
        ("max.f32 %r2, 0f80000000, 0f00000000", 0),
        ("setp.geu.f32 %p1, 0f7FC00000, 0f00000000; selp.u32 %r2, 1, 2, %p1", 1),
        ("setp.ne.f32 %p1, 0f7FC00000, 0f00000000; selp.u32 %r2, 1, 2, %p1", 2),
        ("setp.lt.s32 %p1, -1, 0; setp.lt.u32 %p2, -1, 0; xor.pred %p3, %p1, %p2; selp.u32 %r2, 1, 2, %p3", 1),
        ("cvt.rzi.u32.f32 %r2, 0fBFC00000", 0),
        ("cvt.rzi.u32.f64 %r2, 0d7FF0000000000000", u32::MAX),
        ("cvt.rn.f32.u32 %r2, 16777217", 0x4B80_0000),
        ("cvt.s32.s8 %r2, 0x180", 0xFFFF_FF80),
        ("add.s32 %r3, -1, 0; cvt.u64.u32 %rd4, %r3; shr.u64 %r2, %rd4, 28", 15),
        ("mul.wide.s32 %rd4, -2, 3; shr.u64 %r2, %rd4, 32", u32::MAX),
        ("mul.hi.u32 %r2, -1, 16", 15),
        ("shl.b32 %r2, 1, 32", 0),
        ("shr.s32 %r2, -8, 40", u32::MAX),
        ("shf.l.wrap.b32 %r2, 0x80000001, 0x80000001, 33", 3),
        ("bfi.b32 %r2, 0xABC, 0x12345678, 8, 8", 0x1234_BC78),
        ("prmt.b32 %r2, 0x44332211, 0x88776655, 0xF604", 0xFF77_1155),
        (
            "{ .param .b32 a; .param .b32 b; st.param.b32 [a+0], 21; call.uni (b), twice, (a); ld.param.b32 %r2, [b+0]; } mov.u32 %r3, 0",
            42,
        ),
        ("mov.u32 %r2, 5; { .reg .b32 %r2; mov.u32 %r2, 6; } mov.u32 %r3, 0", 5),
    ] {
        let (words, _) = run(1, 1, &format!("{instructions}; st.global.u32 [%rd2], %r2;")).unwrap();
        assert_eq!(words[0], expected, "{instructions}");
    }
}

#[test]
fn a_warp_pays_for_both_ways_of_a_branch_and_then_rejoins() {
    // Thread t goes round t + 1 times.
    let body = "mov.u32 %r2, 0; $again: add.s32 %r2, %r2, 1; setp.le.u32 %p1, %r2, %r1; @%p1 bra $again;
                st.global.u32 [%rd2], %r2;";
    let (words, counts) = run(1, 40, body).unwrap();
    assert_eq!(words[..40], (1..=40).collect::<Vec<_>>());
    assert_eq!(counts.warp_instructions, 2 * (AROUND + 2) + 3 * (32 + 40));
    assert_eq!(counts.thread_instructions, 40 * (AROUND + 2) + 3 * (40 * 41 / 2));
    assert_eq!((counts.global_requests, counts.global_sectors), (2, 4 + 1));
}

#[test]
fn what_a_constant_rules_out_is_not_counted() {
    let choosing = |word| {
        let body = format!(
            "mov.u32 %r3, {word}; add.s32 %r2, %r1, 7; setp.eq.u32 %p1, %r3, 0; @%p1 bra $done;
             mul.lo.u32 %r2, %r2, 3; $done: st.global.u32 [%rd2], %r2;"
        );
        run(1, 1, &body).map(|(words, counts)| (words[0], counts.warp_instructions - AROUND)).unwrap()
    };
    assert_eq!(["0", "1", "%r1"].map(choosing), [(7, 2), (21, 3), (7, 5)]);
}

#[test]
fn sectors_and_bank_conflicts_follow_the_stride() {
    let strided = |base, kind, stride| {
        let body = format!("mad.lo.u64 %rd4, %r1, {stride}, {base}; ld.{kind}, [%rd4];");
        run(1, 32, &body).unwrap().1
    };
    for (stride, sectors) in [(0, 1), (4, 4), (8, 8), (32, 32), (132, 32)] {
        assert_eq!(strided("%rd1", "global.u32 %r2", stride).global_sectors, sectors, "{stride}");
    }
    let (word, double, vector) = ("shared.u32 %r2", "u64 %rd5", "shared.v4.u32 {%r2, %r3, %r4, %r5}");
    for (kind, stride, conflicts) in [
        (word, 0, 0),
        (word, 4, 0),
        (word, 8, 1),
        (word, 128, 31),
        (word, 132, 0),
        (double, 8, 0),
        (double, 16, 2),
        (vector, 16, 0),
        (vector, 32, 4),
    ] {
        assert_eq!(strided("%r9", kind, stride).bank_conflicts, conflicts, "{kind} {stride}");
    }
}

#[test]
fn each_thread_has_its_own_local_memory() {
    let body = "st.local.u32 [depot+4], %r1; bar.sync 0; cvta.local.u64 %rd4, depot; ld.u32 %r2, [%rd4+4];
                st.global.u32 [%rd2], %r2;";
    let (words, counts) = run(1, 64, body).unwrap();
    assert_eq!((&words[..64], counts.local_loads, counts.barriers), (&(0..64).collect::<Vec<_>>()[..], 2, 1));
}

#[test]
fn a_vote_and_an_atomic_reach_the_whole_block() {
    let vote = "setp.eq.u32 %p1, %r1, 40; bar.red.or.pred %p2, 0, %p1; selp.u32 %r2, 1, 0, %p2; st.u32 [%rd2], %r2;";
    assert_eq!((run(1, 41, vote).unwrap().0[0], run(1, 40, vote).unwrap().0[0]), (1, 0));
    let (words, _) = run(1, 64, "atom.global.cas.b32 %r2, [%rd1+400], -1, %r1; st.u32 [%rd2], %r2;").unwrap();
    assert_eq!((words[0], &words[1..64], words[100]), (u32::MAX, &[0; 63][..], 0));
}

#[test]
fn what_a_gpu_leaves_undefined_is_a_fault() {
    let exchange = |barrier| {
        format!("mad.lo.u32 %r2, %r1, 4, %r9; st.shared.u32 [%r2], %r1; {barrier} ld.shared.u32 %r3, [%r2+4];")
    };
    assert!(run(2, 64, &exchange("bar.sync 0;")).is_ok());
    for (blocks, threads, body, clue) in [
        (1, 2, exchange("").as_str(), "races"),
        (1, 2, "ld.u32 %r2, [%rd1]; setp.eq.u32 %p1, %r1, 1; @%p1 st.u32 [%rd1], 0;", "races"),
        (2, 1, "bar.sync 0; st.u32 [%rd1], 0; bar.sync 0;", "races"),
        (1, 2, "ld.global.u32 %r2, [%rd2+8188];", "thread 1 is out of bounds"),
        (1, 1, "ld.global.u32 %r2, [%rd2+-4];", "nothing is at"),
        (1, 1, "st.shared.u32 [tile+8192], 0;", "out of bounds"),
        (1, 1, "ld.local.u32 %r2, [depot+8];", "out of bounds"),
        (1, 1, "ld.global.u32 %r2, [tile];", "nothing is at"),
        (1, 1, "ld.global.v2.u32 {%r2, %r3}, [%rd1+4];", "misaligned"),
        (1, 2, "div.u32 %r2, 7, %r1;", "division by 0"),
        (1, 64, "setp.lt.u32 %p1, %r1, 32; @%p1 ret; bar.sync 0;", "missed a barrier"),
        (1, 32, "setp.lt.u32 %p1, %r1, 5; @%p1 bra $past; bar.sync 0; $past:", "missed a barrier"),
        (1, 1, "add.f32 %r2, %r1, %r1;", "lacks `add.f32"),
        (1, 1, "ex2.approx.f32 %r2, %r1;", "lacks `ex2"),
    ] {
        let fault = run(blocks, threads, body).expect_err(body);
        assert!(fault.contains(clue), "{body}: {fault}");
    }
}
