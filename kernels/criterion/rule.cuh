// Applies the launch's criterion. The host fixes that, so the driver compiles only its case of each switch.
#pragma once
#include "all.cuh"
#include "risk.cuh"

struct Rule {
    Criterion criterion;
    Precision precision;

    DEVICE explicit Rule(u32 code) : criterion(Criterion(FIXED(rule, code) & 0xFFFF)), precision(Precision(FIXED(rule, code) >> 16)) {}

    DEVICE bool computes_utility() const { return ::computes_utility(criterion); }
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
