// Applies the launch's criterion. All threads take the same case, so the switch costs a few instructions, and it keeps
// the PTX several times smaller than a kernel for each criterion would.
#pragma once
#include "all.cuh"
#include "risk.cuh"

struct Rule {
    Criterion criterion;
    Precision precision;

    DEVICE explicit Rule(u32 code) : criterion(Criterion(code & 0xFFFF)), precision(Precision(code >> 16)) {}

    DEVICE bool weighs_worst_action() const { return ::weighs_worst_action(criterion); }

    template <class T, class O> DEVICE T backup(const O& outcomes, const Risk<T>& risk, UtilityMonitor<T>& monitor) const {
        T value = infinity<T>();
        switch (criterion) {
#define CASE(Name) case Criterion::Name: value = Name::backup(outcomes, risk, monitor); break;
            EACH_BACKUP(CASE)
#undef CASE
            default: break;
        }
        return stored(precision, value);
    }

    template <class T, class O> DEVICE T update(T q, const O& targets, const Risk<T>& risk, UtilityMonitor<T>& monitor) const {
        T value = infinity<T>();
        switch (criterion) {
#define CASE(Name) case Criterion::Name: value = Name::update(q, targets, risk, monitor); break;
            EACH_UPDATE(CASE)
#undef CASE
            default: break;
        }
        return stored(precision, value);
    }
};
