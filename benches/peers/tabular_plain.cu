// Baseline: entropic Q-learning on River Crossing as one would first write it in CUDA. A thread for each run, its table
// in global memory, the library's exp and log. It is the algorithm of tabular_numba.py.
//
//   nvcc -O3 --use_fast_math -arch=native tabular_plain.cu -o tabular_plain && ./tabular_plain f32 100000
//
// Prints one JSON line. Starting the GPU is left out of the time.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>

constexpr int N = 10, START = N * (N - 1), GOAL = N * N - 1, EPISODES = 300, MAX_STEPS = 10000, LAMBDAS = 30;

__device__ int move(int state, int action, bool slips) {
    int y = state / N, x = state % N;
    if (y > 0 && x > 0 && x < N - 1) {
        if (y == N - 1) return START;
        if (slips) return state + N;
    }
    return min(max(y + (action == 1) - (action == 0), 0), N - 1) * N + min(max(x + (action == 2) - (action == 3), 0), N - 1);
}

template <class T> __global__ void train(T* tables, int runs, unsigned long long* total) {
    int run = blockIdx.x * blockDim.x + threadIdx.x;
    if (run >= runs) return;
    T(*q)[4] = reinterpret_cast<T(*)[4]>(tables + size_t(run) * N * N * 4);
    T lambda = T(-1.5 + 3.0 * (1ll * run * LAMBDAS / runs) / (LAMBDAS - 1)), inverse = 1 / lambda;
    unsigned long long stream = (run + 1ull) * 0xD1342543DE82EF95, steps = 0;
    for (int episode = 0, state = START, length = 0; episode < EPISODES; steps++) {
        unsigned long long z = stream += 0x9E3779B97F4A7C15;
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
        z = (z ^ z >> 27) * 0x94D049BB133111EB;
        z ^= z >> 31;
        int action = 0, ties = 1;
        for (int other = 1; other < 4; other++) {
            ties = q[state][other] > q[state][action] ? 1 : ties + (q[state][other] == q[state][action]);
            action = q[state][other] > q[state][action] ? other : action;
        }
        for (int first = action, left = (z >> 48) * ties >> 16; left > 0;) left -= q[state][++action] == q[state][first];
        if ((z >> 2 & 0xFFFFFF) < unsigned(0.3 * (1 << 24))) action = z & 3;
        int next = move(state, action, (z >> 26 & 3) == 0);
        T target = (next == GOAL ? 0 : -1) + T(0.99) * max(max(q[next][0], q[next][1]), max(q[next][2], q[next][3]));
        T x = lambda * q[state][action] + log(T(0.9)), y = lambda * target + log(T(0.1));
        q[state][action] = (max(x, y) + log(1 + exp(-abs(x - y)))) * inverse;
        state = next;
        if (next == GOAL || ++length == MAX_STEPS) episode++, state = START, length = 0;
    }
    atomicAdd(total, steps);
}

template <class T> int time_runs(int runs) {
    T* tables;
    unsigned long long *total, steps = 0;
    size_t bytes = sizeof(T) * runs * N * N * 4;
    cudaMalloc(&tables, bytes), cudaMemset(tables, 0, bytes), cudaMalloc(&total, 8), cudaMemset(total, 0, 8);
    train<<<1, 1>>>(tables, 0, total);
    cudaDeviceSynchronize();
    auto began = std::chrono::steady_clock::now();
    train<<<(runs + 127) / 128, 128>>>(tables, runs, total);
    cudaMemcpy(&steps, total, 8, cudaMemcpyDeviceToHost);
    double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
    if (cudaError_t error = cudaGetLastError()) return std::fprintf(stderr, "%s\n", cudaGetErrorString(error)), 1;
    std::printf("{\"runs\": %d, \"work\": %llu, \"seconds\": %f}\n", runs, steps, seconds);
    return 0;
}

int main(int count, char** words) {
    if (count != 3) return std::fprintf(stderr, "usage: tabular_plain f32|f64 RUNS\n"), 2;
    return std::strcmp(words[1], "f32") == 0 ? time_runs<float>(std::atoi(words[2])) : time_runs<double>(std::atoi(words[2]));
}
