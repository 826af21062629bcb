// Generated from the Rust source by scripts/renew-kernels, which is where each item is explained.

#pragma once
#include "num/base.cuh"

template <> struct Float<float> {
    static constexpr u32 FRACTION_BITS = 23;
    static constexpr float ROUNDING = 5.960464477539063e-8;
    static constexpr float TIE = 4.76837158203125e-7;
    static constexpr float ONES = 8388608.0;
    static constexpr float EXPONENT_BIAS = 127.0;
    static constexpr float SMALLEST_NORMAL = 1.1754943508222875e-38;
    static constexpr float EXP_SAFE = 80.0;
    static constexpr float EXP_SATURATED = 105.0;
    static constexpr float LN_2 = 0.6931471805599453;
    static constexpr float LN_2_REST = -1.9046542121259336e-9;
    static constexpr float LOG2_E = 1.4426950408889634;
    static constexpr float SQRT_HALF = 0.7071067811865476;
    static constexpr float SMALLEST_BLEND = 1e-20;
    static DEVICE Array<float, 5> expm1_terms() { return {{0.5, 0.16666577756404877, 0.041666556149721146, 0.008363173343241215, 0.0013926175888627768}}; }
    static DEVICE Array<float, 3> log_terms() { return {{0.6666668653488159, 0.3998878002166748, 0.29579949378967285}}; }
};

template <> struct Float<double> {
    static constexpr u32 FRACTION_BITS = 52;
    static constexpr double ROUNDING = 1.1102230246251565e-16;
    static constexpr double TIE = 8.881784197001252e-16;
    static constexpr double ONES = 4503599627370496.0;
    static constexpr double EXPONENT_BIAS = 1023.0;
    static constexpr double SMALLEST_NORMAL = 2.2250738585072014e-308;
    static constexpr double EXP_SAFE = 700.0;
    static constexpr double EXP_SATURATED = 750.0;
    static constexpr double LN_2 = 0.6931471805599453;
    static constexpr double LN_2_REST = 2.3190468138462996e-17;
    static constexpr double LOG2_E = 1.4426950408889634;
    static constexpr double SQRT_HALF = 0.7071067811865476;
    static constexpr double SMALLEST_BLEND = 1e-20;
    static DEVICE Array<double, 10> expm1_terms() { return {{0.5000000000000001, 0.16666666666666669, 0.041666666666624164, 0.008333333333330065, 0.0013888888917196719, 0.00019841269863040545, 2.4801521322368692e-5, 2.7557268480310024e-6, 2.7620075879983367e-7, 2.5100375832561234e-8}}; }
    static DEVICE Array<double, 7> log_terms() { return {{0.666666666666667, 0.39999999999899505, 0.28571428625975487, 0.2222221113479508, 0.18182889125261723, 0.15331721600556042, 0.14616449685043406}}; }
};

constexpr u32 END = 0u;
constexpr u32 ROW = 4u;
constexpr u32 PERIOD = 4u;
constexpr u32 SPREAD = 2654435769u;
constexpr u32 UNDECIDED = 2147483648u;
constexpr u32 FIRST_VISIT = 2147483648u;
constexpr u32 MOST_KL_STEPS = 100u;

constexpr u32 MOST_LEARNERS = 512;
constexpr u32 PLANNER_THREADS = 256;
constexpr u32 SWEEP_STATS_LENGTH = 6;
constexpr u32 REPORT_LENGTH = 3;
constexpr u32 RECORD_HEAD = 3;

constexpr double STEADY = 0.05;
constexpr double CLEAR = 16.0;
constexpr double AIM = 0.9;
constexpr double PLAIN_EXTRAPOLATION = 128.0;
constexpr double FARTHEST_EXTRAPOLATION = 4.0;
constexpr double DAMPING = 0.25;
constexpr double STALLED = 0.8;
constexpr double CLEARLY_LESS = 0.9999999999999;

constexpr u32 NO_ACTION = 4294967295u;
constexpr u32 MAX_STALLED_SWEEPS = 32u;
constexpr u32 SWEEPS_BEFORE_NEWTON = 128u;
constexpr u32 MAX_NEWTON_STEPS = 40u;
constexpr double STEADY_RATIO = 0.01;

constexpr u32 CNN_THREADS = 512u;
constexpr u32 MLP_THREADS = 256u;
constexpr u32 PICTURE_GROUPS = 4u;
constexpr u32 MOST_FITTED = 256u;
constexpr u32 ABSENT = 4294967295u;
constexpr u32 LINE = 16;
constexpr u32 CELLS = 15;
constexpr u32 POSITIONS = 36;
constexpr u32 UNITS = 216;
constexpr u32 WIDTH = 224;
constexpr u32 CONV1 = 0;
constexpr u32 CONV1_BIAS = 304;
constexpr u32 CONV2 = 320;
constexpr u32 CONV2_BIAS = 1856;
constexpr u32 FC1 = 1872;
constexpr u32 FC1_BIAS = 98640;
constexpr u64 NEVER_FROZEN = 18446744073709551615ull;
constexpr double BETA_1 = 0.9;
constexpr double BETA_2 = 0.999;
constexpr double EPSILON = 1e-7;
constexpr double NEGLIGIBLE = 1e-30;

enum class Precision : u32 { F64, F32, F16, Bf16 };
enum class RunState : u32 { Running, Finished, Underflowed, Exhausted, Diverged, Overflowed, Vanished };
enum class Criterion : u32 { Neutral, Entropic, Eeu, EeuTrunc, Etd, EtdTrunc, Sitd, Piecewise, WorstCase, Pessimistic, Cvar, RobustL1, RobustL2, RobustKl, RobustInterval, Erm, Evar, Shortfall, StaticCvar, StaticVar };
enum class Experience : u32 { Online, Replay, Episodes };
enum class Form : u32 { Exact, Rounded, Interpolated };
enum class Worth : u32 { Open, Optimal, Found };
enum class Phase : u32 { Forward, Backward, Adam };

DEVICE bool leaves_values(RunState s) { return s == RunState::Finished || s == RunState::Underflowed || s == RunState::Exhausted || false; }

DEVICE bool weighs_worst_action(Criterion c) { return c == Criterion::Pessimistic || false; }

DEVICE bool computes_utility(Criterion c) { return c == Criterion::Eeu || c == Criterion::EeuTrunc || c == Criterion::Etd || c == Criterion::EtdTrunc || false; }

DEVICE double smallest_normal(Precision p) { return p == Precision::F64 ? 2.2250738585072014e-308 : p == Precision::F32 ? 1.1754943508222875e-38 : p == Precision::F16 ? 6.103515625e-5 : p == Precision::Bf16 ? 1.1754943508222875e-38 : 0; }

#define EACH_BACKUP(X) X(Neutral) X(Entropic) X(Eeu) X(Piecewise) X(WorstCase) X(Pessimistic) X(Cvar) X(RobustL1) X(RobustL2) X(RobustKl) X(RobustInterval) X(Erm)
#define EACH_UPDATE(X) X(Neutral) X(Entropic) X(Eeu) X(EeuTrunc) X(Etd) X(EtdTrunc) X(Sitd) X(Piecewise) X(WorstCase) X(Pessimistic)

template <class T> struct Risk {
    T parameter;
    T inverse;
    T alpha;
    T keep;
    T first_alpha;
    T decay;
    T reach;
    T slope;
    T low;
    T high;
};
static_assert(sizeof(Risk<float>) == 40 && sizeof(Risk<double>) == 80);

struct Tally {
    u64 deadline;
    u64 work;
    u32 taken;
    u32 ended;
};
static_assert(sizeof(Tally) == 24);

template <class T> struct Slice {
    u32* active;
    u32* reports;
    T* records;
    u32* starts;
    Tally* tally;
    u32 start_count;
    u32 record_length;
    u32 places;
    u32 room;
    u32 rule;
    u32 nanoseconds;
};
static_assert(sizeof(Slice<float>) == 64 && sizeof(Slice<double>) == 64);

template <class T> struct Term {
    T probability;
    T reward;
    u32 next;
    u32 count;
};
static_assert(sizeof(Term<float>) == 16 && sizeof(Term<double>) == 24);

template <class T> struct PlannerRun {
    Risk<T> risk;
    double gamma;
    double lambda;
    double tolerance;
    double threshold;
    double per_size;
    double floor;
    double reward_noise;
    double error_bound;
    double truncation;
    double start;
    double start_size;
    double least_size;
    double least_excess;
    double least_start_move;
    double enough;
    double extrapolation;
    double extrapolates_below;
    double harmful_above;
    double capped_above;
    double last_size;
    double last_excess;
    double last_ratio;
    double shift;
    double shift_factor;
    u64 iterations;
    u64 max_iterations;
    u64 evaluations;
    u32 evaluating;
    u32 steps_left;
    u32 risky_steps;
    u32 is_settling;
    u32 waited;
    u32 patience;
    u32 long_patience;
    u32 places;
    u32 has_policy;
    u32 is_long_run;
    u32 can_end;
    u32 run_state;
};
static_assert(sizeof(PlannerRun<float>) == 304 && sizeof(PlannerRun<double>) == 344);

template <class T> struct PlannerLaunch {
    Slice<T> slice;
    PlannerRun<T>* runs;
    T* v;
    T* q;
    T* policy;
    T* moves;
    T* parts;
    u32* stage_bounds;
    u32* first_pair;
    u32* first_term;
    Term<T>* terms;
    u32* route;
    u32* route_steps;
    double slack;
    u32 route_length;
    u32 group;
    u32 places;
    u32 pairs;
    u32 is_synchronous;
    u32 evaluates;
    u32 extrapolates;
    u32 v_is_shared;
    u32 passes;
    u32 pass;
    u64 workers;
};
static_assert(sizeof(PlannerLaunch<float>) == 216 && sizeof(PlannerLaunch<double>) == 216);

struct TargetRow {
    u32 first;
    u32 count;
    double node;
    u32 first_action;
    u32 actions;
    double live_from;
    double live_to;
    double slope;
    double base;
    double sure_margin;
    double least_margin;
};
static_assert(sizeof(TargetRow) == 72);

struct TargetTerm {
    u32 from;
    u32 to;
    u32 source;
    u32 is_between;
    double probability;
    double below;
    double above;
    double kink;
    double slope;
    double base;
};
static_assert(sizeof(TargetTerm) == 64);

struct TargetLaunch {
    TargetRow* rows;
    u32* first_term;
    TargetTerm* terms;
    double* later;
    double* made;
    u32* actions;
    u64 later_nodes;
    u32 nodes;
    u32 row_count;
    u32 stride;
    u32 form;
};
static_assert(sizeof(TargetLaunch) == 72);

struct GatherLaunch {
    u32* from;
    u32* to;
    u64* firsts;
    u64 items;
    u64 stride;
    u32 words;
    u32 width;
};
static_assert(sizeof(GatherLaunch) == 48);

template <class T> struct Transition {
    T reward;
    u32 next;
    u32 slot;
};
static_assert(sizeof(Transition<float>) == 12 && sizeof(Transition<double>) == 16);

template <class T> struct LearnerRun {
    Risk<T> risk;
    T gamma;
    T max_utility;
    T episode_utility;
    T episode_return;
    Stream stream;
    double epsilon;
    u64 warmup;
    u64 steps;
    u64 updates;
    u64 earlier_updates;
    u64 underflows;
    u32 explore_below;
    u32 episodes_left;
    u32 max_steps;
    u32 batch;
    u32 state;
    u32 episode_steps;
    u32 cursor;
    u32 next_word;
    u32 planned;
    u32 run_state;
};
static_assert(sizeof(LearnerRun<float>) == 160 && sizeof(LearnerRun<double>) == 216);

template <class T> struct LearnerLaunch {
    Slice<T> slice;
    LearnerRun<T>* runs;
    T* tables;
    T* counts;
    u32* buffers;
    u32* actions;
    u32* first_bucket;
    u32* chances;
    Transition<T>* transitions;
    T* packed;
    u32* starts;
    u32 slots;
    u32 buffer;
    u32 buffer_words;
    u32 start_buckets;
    u32 start;
    u32 narrow;
    u64 shared_threads;
};
static_assert(sizeof(LearnerLaunch<float>) == 176 && sizeof(LearnerLaunch<double>) == 176);

struct Brief {
    u64 steps;
    u64 updates;
    double max_utility;
    double error_bound;
    double start_size;
    double largest_q;
    double v_start;
    double v_policy;
    u32 run_state;
    u32 action_start;
    u32 route_steps;
    u32 worth;
    u64 is_proper;
};
static_assert(sizeof(Brief) == 88);

struct Found {
    Brief* briefs;
    u32* policies;
    double* start_values;
    u32 runs;
    u32 states;
};
static_assert(sizeof(Found) == 32);

template <class T> struct FindingsLaunch {
    LearnerLaunch<T> learner;
    PlannerLaunch<T> planner;
    Found found;
    u32* known_as;
    u32* start_states;
    u64 start_count;
    u32 first;
    u32 count;
};
static_assert(sizeof(FindingsLaunch<float>) == 456 && sizeof(FindingsLaunch<double>) == 456);

struct Case {
    double gamma;
    double parameter;
    u64 optimum;
};
static_assert(sizeof(Case) == 24);

struct JudgeLaunch {
    Found found;
    Found optima;
    Case* cases;
    u32* first_pair;
    u32* first_term;
    Term<double>* terms;
    Term<double>* starts;
    u32* route;
    u32* words;
    double* numbers;
    double* spare;
    u64* spare_taken;
    u64 spare_numbers;
    u32 first;
    u32 count;
    u32 route_length;
    u32 rule;
    u32 has_horizon;
    u32 follows;
    u32 evaluates;
    u32 most_outcomes;
};
static_assert(sizeof(JudgeLaunch) == 184);

template <class T> struct DqnRun {
    LearnerRun<T> learner;
    double rate;
    double decayed_1;
    double decayed_2;
    u64 episode_updates;
    u64 frozen_at;
    u64 evaluated;
    u32 sync;
    u32 direct;
};
static_assert(sizeof(DqnRun<float>) == 216 && sizeof(DqnRun<double>) == 272);

template <class T> struct Workspace {
    T* memory;
    u64 words;
    u32 states;
    u32 places;
    u32 dense_weights;
    u32 conv_gradient;
    u32 cells;
    u32 cell_winners;
    u32 features;
    u32 feature_errors;
    u32 window_winners;
    u32 window_places;
    u32 total_errors;
    u32 rows;
};
static_assert(sizeof(Workspace<float>) == 64 && sizeof(Workspace<double>) == 64);

template <class T> struct PictureTables {
    T* patches;
    u32* cell_pictures;
    u32* window_pictures;
    u32* first_window;
    u32* window_cells;
    u32* cell_outputs;
    u32* replaced;
    u32* first_replacement;
    u32* replacements;
    u32 cells;
    u32 windows;
    u64 most_at_a_position;
};
static_assert(sizeof(PictureTables<float>) == 88 && sizeof(PictureTables<double>) == 88);

template <class T> struct NetLaunch {
    T* weights;
    T* moments;
    u32* layers;
    Workspace<T> workspace;
    PictureTables<T> pictures;
    u64 weight_count;
    u32 stem_weights;
    u32 layer_count;
    u32 units;
    u32 outputs;
    u32 output_column;
    u32 row_width;
    u32 most_places;
    u32 states;
};
static_assert(sizeof(NetLaunch<float>) == 216 && sizeof(NetLaunch<double>) == 216);

template <class T> struct DqnLaunch {
    LearnerLaunch<T> learner;
    NetLaunch<T> net;
    DqnRun<T>* runs;
    T* frozen;
    T* scratch;
    u32* shuffled;
    u32* states;
    u32* row_of;
    u32* state_of;
    u32 acting;
    u32 pairs;
};
static_assert(sizeof(DqnLaunch<float>) == 456 && sizeof(DqnLaunch<double>) == 456);

template <class T> struct CriterionProbeLaunch {
    T* gambles;
    Risk<T>* risks;
    T* sums;
    u64 lanes;
    u32 count;
    u32 outcomes;
    u32 is_update;
    u32 rule;
};
static_assert(sizeof(CriterionProbeLaunch<float>) == 48 && sizeof(CriterionProbeLaunch<double>) == 48);

template <class T> struct NetworkProbeLaunch {
    NetLaunch<T> net;
    T* targets;
    T* outputs;
    T* gradients;
    double rate;
    double decayed_1;
    double decayed_2;
    u64 phase;
};
static_assert(sizeof(NetworkProbeLaunch<float>) == 272 && sizeof(NetworkProbeLaunch<double>) == 272);
