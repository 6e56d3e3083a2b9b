/* The per-call path in C. twin.py has the same names and behaviour, and documents them.
 *
 * Python code can assign to every field, and can run during any call into Python. So each field
 * is read as a strong reference, and its type is checked before it is used as a struct.
 */

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <math.h>
#include <structmember.h>

#if PY_VERSION_HEX < 0x030D0000
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }
#endif

/* As in tree/histogram.py */
#define PER_DOUBLING 8
#define LOWEST (-30 * PER_DOUBLING)
#define HIGHEST (25 * PER_DOUBLING)

typedef struct {
    PyObject_HEAD
    PyObject *local, *node_type, *in_task, *open, *close, *decorate;
    double due, slow_seconds, slow_factor;
} Hooks;

typedef struct {
    PyObject_HEAD
    PyObject *children;
    long long count;
    double total, longest, longest_start;
    int to_show;
    int first_bucket, buckets; /* the range that `calls` covers */
    long long *calls;
} Counts;

typedef struct {
    PyObject_HEAD
    PyObject *bottom, *top, *context, *entered, *open_under;
    int in_task; /* as `thread_stack` last found */
} Stack;

typedef struct {
    PyObject_HEAD
    PyObject *name, *stack, *parent, *node, *stats, *notes;
    double start, end; /* `end` is NaN while the call is open */
    vectorcallfunc vectorcall;
    int is_bound;
} Call;

static PyTypeObject HooksType, CountsType, StackType, CallType;
static Hooks *hooks;
static PyObject *fake_clock, *one;
static PyObject *s_calls, *s_count, *s_get_child, *s_is_parallel, *s_total, *s_var;
static Py_ssize_t children_offset, total_offset, count_offset; /* in a `hooks.node_type` */
static double edges[PER_DOUBLING];                             /* of the buckets from 1 to 2 */

/* Two caches that rely on the GIL, and so stay empty without it. */
static struct {
    Stack *stack; /* borrowed */
    uint64_t thread, context;
} recent;
static Call *spare_call;

/* Fields. Without the GIL, these go through the member functions, as attribute access does. */

static inline PyObject *
load_at(void *owner, Py_ssize_t offset)
{
#ifdef Py_GIL_DISABLED
    PyMemberDef member = {"field", T_OBJECT_EX, offset};
    PyObject *value = PyMember_GetOne(owner, &member);
    if (value == NULL) {
        PyErr_Clear();
    }
#else
    PyObject *value = Py_XNewRef(*(PyObject **)((char *)owner + offset));
#endif
    return value == NULL ? Py_NewRef(Py_None) : value;
}

static inline void
store_at(void *owner, Py_ssize_t offset, void *value)
{
#ifdef Py_GIL_DISABLED
    PyMemberDef member = {"field", T_OBJECT_EX, offset};
    PyMember_SetOne(owner, &member, value);
#else
    Py_XSETREF(*(PyObject **)((char *)owner + offset), Py_NewRef(value));
#endif
}

/* LOAD gives a new reference, which is None for a field that is not set. */
#define LOAD(owner, field) load_at(owner, (char *)&(owner)->field - (char *)(owner))
#define STORE(owner, field, value) store_at(owner, (char *)&(owner)->field - (char *)(owner), value)

static inline int
is_a(PyObject *object, PyTypeObject *type)
{
    return Py_TYPE(object)->tp_base == type || PyObject_TypeCheck(object, type);
}

/* Takes over `object`. Returns it if it is a `type`, and otherwise raises. */
static inline void *
checked(PyObject *object, PyTypeObject *type)
{
    if (object == NULL || is_a(object, type)) {
        return object;
    }
    PyErr_Format(PyExc_TypeError, "expected %s, not %s", type->tp_name, Py_TYPE(object)->tp_name);
    Py_DECREF(object);
    return NULL;
}

/* Returns a new reference. NULL with no exception means that the key is missing. */
static inline PyObject *
lookup(PyObject *dict, PyObject *key)
{
    if (!PyDict_CheckExact(dict)) {
        return NULL;
    }
#if PY_VERSION_HEX >= 0x030D0000
    PyObject *value;
    PyDict_GetItemRef(dict, key, &value);
    return value;
#else
    return Py_XNewRef(PyDict_GetItemWithError(dict, key));
#endif
}

/* Releases a result. Returns -1 if there is none. */
static inline int
status_of(PyObject *result)
{
    Py_XDECREF(result);
    return result == NULL ? -1 : 0;
}

/* The clock */

static inline int
read_clock(double *now)
{
    if (fake_clock != NULL) {
        PyObject *reading = PyObject_CallNoArgs(fake_clock);
        *now = reading == NULL ? -1.0 : PyFloat_AsDouble(reading);
        Py_XDECREF(reading);
        return PyErr_Occurred() ? -1 : 0;
    }
#if defined(__linux__) /* what `time.perf_counter` reads, without its wrappers */
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    int64_t nanoseconds = time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
#elif PY_VERSION_HEX >= 0x030D0000
    PyTime_t nanoseconds;
    PyTime_PerfCounterRaw(&nanoseconds);
#else
    _PyTime_t nanoseconds = _PyTime_GetPerfCounter();
#endif
    *now = (double)nanoseconds * 1e-9;
    return 0;
}

static PyObject *
set_clock(PyObject *module, PyObject *clock)
{
    int is_real = PyCFunction_Check(clock) &&
                  strcmp(((PyCFunctionObject *)clock)->m_ml->ml_name, "perf_counter") == 0;
    Py_XSETREF(fake_clock, is_real ? NULL : Py_NewRef(clock));
    Py_RETURN_NONE;
}

/* Counts */

/* ceil(8 * log2(seconds)) - 1, from the exponent and the mantissa. */
static inline int
bucket_of(double seconds)
{
    if (!(seconds > 0.0)) {
        return LOWEST;
    }
    uint64_t bits;
    memcpy(&bits, &seconds, sizeof bits);
    int bucket = ((int)(bits >> 52) - 1023) * PER_DOUBLING - 1;
    bits = (bits & ((1ULL << 52) - 1)) | (1023ULL << 52);
    double mantissa;
    memcpy(&mantissa, &bits, sizeof bits);
    for (int edge = 0; edge < PER_DOUBLING; edge++) {
        bucket += mantissa > edges[edge];
    }
    return Py_MIN(Py_MAX(bucket, LOWEST), HIGHEST);
}

static int
widen(Counts *self, int bucket)
{
    int first = bucket - PER_DOUBLING, end = bucket + PER_DOUBLING;
    if (self->buckets) {
        first = Py_MIN(first, self->first_bucket);
        end = Py_MAX(end, self->first_bucket + self->buckets);
    }
    long long *calls = PyMem_Calloc(end - first, sizeof *calls);
    if (calls == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    if (self->buckets) {
        memcpy(calls + (self->first_bucket - first), self->calls, self->buckets * sizeof *calls);
    }
    PyMem_Free(self->calls);
    self->calls = calls;
    self->first_bucket = first;
    self->buckets = end - first;
    return 0;
}

static inline int
record(Counts *self, double start, double seconds)
{
    int bucket = bucket_of(seconds), status = 0;
    Py_BEGIN_CRITICAL_SECTION(self);
    if (seconds > self->longest) {
        self->longest = seconds;
        self->longest_start = start;
    }
    if (bucket < self->first_bucket || bucket >= self->first_bucket + self->buckets) {
        status = widen(self, bucket);
    }
    if (status == 0) {
        self->calls[bucket - self->first_bucket]++;
    }
    Py_END_CRITICAL_SECTION();
    return status;
}

static PyObject *
Counts_record(Counts *self, PyObject *args)
{
    double start, seconds;
    if (!PyArg_ParseTuple(args, "dd", &start, &seconds) || record(self, start, seconds) < 0) {
        return NULL;
    }
    Py_RETURN_NONE;
}

static PyObject *
Counts_take(Counts *self, PyObject *unused)
{
    double longest, start;
    long long *calls;
    int first, buckets;
    /* Detached first: making the result can run Python code, which may record a call. */
    Py_BEGIN_CRITICAL_SECTION(self);
    longest = self->longest, start = self->longest_start;
    calls = self->calls, first = self->first_bucket, buckets = self->buckets;
    self->longest = self->longest_start = 0.0;
    self->calls = NULL;
    self->buckets = 0;
    Py_END_CRITICAL_SECTION();

    PyObject *histogram = PyDict_New();
    for (int index = 0; histogram != NULL && index < buckets; index++) {
        if (calls[index]) {
            PyObject *bucket = PyLong_FromLong(first + index);
            PyObject *count = PyLong_FromLongLong(calls[index]);
            if (bucket == NULL || count == NULL || PyDict_SetItem(histogram, bucket, count) < 0) {
                Py_CLEAR(histogram);
            }
            Py_XDECREF(bucket);
            Py_XDECREF(count);
        }
    }
    PyMem_Free(calls);
    return histogram == NULL ? NULL : Py_BuildValue("ddN", longest, start, histogram);
}

static PyObject *
Counts_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    Counts *self = (Counts *)type->tp_alloc(type, 0);
    if (self != NULL && (self->children = PyDict_New()) == NULL) {
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

/* Nodes are Python objects. The slots of a plain one are used in place. */

static inline int
is_plain(PyObject *node)
{
    return (PyObject *)Py_TYPE(node) == hooks->node_type;
}

static inline PyObject *
child_of(PyObject *node, PyObject *name)
{
    if (is_plain(node)) {
        PyObject *children = load_at(node, children_offset), *child = lookup(children, name);
        Py_DECREF(children);
        if (child != NULL || PyErr_Occurred()) {
            return child;
        }
    }
    return PyObject_CallMethodOneArg(node, s_get_child, name);
}

/* Takes over `amount`. */
static int
add_to_attribute(PyObject *node, PyObject *name, PyObject *amount)
{
    PyObject *old = amount == NULL ? NULL : PyObject_GetAttr(node, name);
    PyObject *sum = old == NULL ? NULL : PyNumber_InPlaceAdd(old, amount);
    int status = sum == NULL ? -1 : PyObject_SetAttr(node, name, sum);
    Py_XDECREF(amount);
    Py_XDECREF(old);
    Py_XDECREF(sum);
    return status;
}

static int
add_to_attributes(PyObject *node, double seconds, long long calls)
{
    int status = add_to_attribute(node, s_total, PyFloat_FromDouble(seconds));
    return status < 0 ? -1 : add_to_attribute(node, s_count, PyLong_FromLongLong(calls));
}

static inline int
add_to_node(PyObject *node, double seconds, long long calls)
{
#ifndef Py_GIL_DISABLED
    if (is_plain(node) && calls == 1) {
        PyObject **total = (PyObject **)((char *)node + total_offset);
        PyObject **count = (PyObject **)((char *)node + count_offset);
        if (*total && *count && PyFloat_CheckExact(*total) && PyLong_CheckExact(*count)) {
            double sum = PyFloat_AS_DOUBLE(*total) + seconds;
            PyObject *number = PyLong_Type.tp_as_number->nb_add(*count, one);
            if (number == NULL) {
                return -1;
            }
            Py_SETREF(*count, number);
            if (Py_REFCNT(*total) == 1) { /* nobody else can see it change */
                ((PyFloatObject *)*total)->ob_fval = sum;
                return 0;
            }
            Py_SETREF(*total, PyFloat_FromDouble(sum));
            return *total == NULL ? -1 : 0;
        }
    }
#endif
    return add_to_attributes(node, seconds, calls);
}

/* Stack */

/* The call in the running task's cell of `context`, or None. */
static PyObject *
call_in_context(PyObject *context)
{
    PyObject *cell;
    if (PyContextVar_Get(context, Py_None, &cell) < 0) {
        return NULL;
    }
    if (cell != Py_None) {
        Py_SETREF(cell, PySequence_GetItem(cell, 0));
    }
    return cell;
}

static PyObject *
Stack_current(Stack *self, PyObject *unused)
{
    PyObject *context = LOAD(self, context), *call = call_in_context(context);
    Py_DECREF(context);
    if (call == Py_None) {
        Py_SETREF(call, LOAD(self, top));
    }
    return call;
}

/* The set of a call's open siblings. If there is none, a new one, kept if it is for adding to. */
static PyObject *
siblings_of(Stack *self, PyObject *object, int is_for_adding)
{
    Call *call = checked(Py_NewRef(object), &CallType);
    Call *parent = call == NULL ? NULL : checked(LOAD(call, parent), &CallType);
    Py_XDECREF(call);
    if (parent == NULL) {
        return NULL;
    }
    PyObject *node = LOAD(parent, node), *open_under = LOAD(self, open_under);
    PyObject *siblings = lookup(open_under, node);
    if (siblings == NULL && !PyErr_Occurred() && (siblings = PySet_New(NULL)) && is_for_adding) {
        Py_SETREF(siblings, PyObject_CallMethod(open_under, "setdefault", "OO", node, siblings));
    }
    Py_DECREF(parent);
    Py_DECREF(node);
    Py_DECREF(open_under);
    return checked(siblings, &PySet_Type);
}

static int
mark_parallel(PyObject *object)
{
    Call *call = checked(Py_NewRef(object), &CallType);
    if (call == NULL) {
        return -1;
    }
    PyObject *node = LOAD(call, node);
    int status = PyObject_SetAttr(node, s_is_parallel, Py_True);
    Py_DECREF(node);
    Py_DECREF(call);
    return status;
}

static PyObject *
Stack_add_sibling(Stack *self, PyObject *call)
{
    PyObject *siblings = siblings_of(self, call, 1);
    int status = siblings == NULL ? -1 : PySet_Add(siblings, call);
    if (status == 0 && PySet_Size(siblings) > 2) {
        status = mark_parallel(call);
    }
    else if (status == 0 && PySet_Size(siblings) == 2) {
        PyObject *both = PySequence_List(siblings);
        status = both == NULL ? -1 : 0;
        for (Py_ssize_t index = 0; status == 0 && index < PyList_GET_SIZE(both); index++) {
            status = mark_parallel(PyList_GET_ITEM(both, index));
        }
        Py_XDECREF(both);
    }
    Py_XDECREF(siblings);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *
Stack_remove_sibling(Stack *self, PyObject *call)
{
    PyObject *siblings = siblings_of(self, call, 0);
    int status = siblings == NULL ? -1 : PySet_Discard(siblings, call);
    Py_XDECREF(siblings);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *
Stack_step_in(Stack *self, PyObject *call)
{
    PyObject *cell = PyList_New(1);
    if (cell == NULL) {
        return NULL;
    }
    PyList_SET_ITEM(cell, 0, Py_NewRef(call));
    PyObject *context = LOAD(self, context), *entered = LOAD(self, entered);
    PyObject *token = PyContextVar_Set(context, cell);
    PyObject *entry = token == NULL ? NULL : PyTuple_Pack(2, cell, token);
    int status = entry == NULL ? -1 : PyDict_SetItem(entered, call, entry);
    Py_DECREF(cell);
    Py_DECREF(context);
    Py_DECREF(entered);
    Py_XDECREF(token);
    Py_XDECREF(entry);
    return status < 0 ? NULL : Stack_add_sibling(self, call);
}

/* Whether `call` is open in the running task. If so, that task steps back to where it was. */
static int
reset_context(PyObject *call, PyObject *token)
{
    PyObject *context = PyObject_GetAttr(token, s_var);
    PyObject *inner = context == NULL ? NULL : call_in_context(context);
    int result = inner == NULL ? -1 : 0;
    while (inner != NULL && inner != call && Py_IS_TYPE(inner, &CallType)) {
        PyObject *parent = LOAD((Call *)inner, parent);
        int is_bottom = parent == inner;
        Py_SETREF(inner, parent);
        if (is_bottom) {
            break;
        }
    }
    if (inner == call) {
        result = PyContextVar_Reset(context, token) < 0 ? -1 : 1;
        if (result < 0 && PyErr_ExceptionMatches(PyExc_ValueError)) { /* another task's token */
            PyErr_Clear();
            result = 0;
        }
    }
    Py_XDECREF(context);
    Py_XDECREF(inner);
    return result;
}

static PyObject *
Stack_step_out(Stack *self, PyObject *object)
{
    Call *call = checked(Py_NewRef(object), &CallType);
    if (call == NULL) {
        return NULL;
    }
    PyObject *entered = LOAD(self, entered), *cell, *token;
    PyObject *entry = PyObject_GetItem(entered, object);
    int result = -1;
    if (entry != NULL && PyArg_UnpackTuple(entry, "entry", 2, 2, &cell, &token) &&
        PyObject_DelItem(entered, object) == 0 && (result = reset_context(object, token)) == 0) {
        PyObject *parent = LOAD(call, parent);
        result = PySequence_SetItem(cell, 0, parent);
        Py_DECREF(parent);
    }
    Py_DECREF(call);
    Py_DECREF(entered);
    Py_XDECREF(entry);
    return result < 0 ? NULL : PyBool_FromLong(result);
}

/* The calling thread's stack, with `in_task` up to date. NULL with no exception if there is none.
 *
 * Asking Python would double the cost of a call. So the answers are kept until the thread changes
 * its context, which every switch of task or greenlet does, or another thread has its turn.
 */
static inline Stack *
thread_stack(void)
{
    PyThreadState *thread = PyThreadState_Get();
    uint64_t version = thread->context_ver;
    if (recent.stack != NULL && recent.thread == thread->id && recent.context == version &&
        Py_REFCNT(recent.stack) > 0) {
        return (Stack *)Py_NewRef(recent.stack);
    }
    PyObject *local = LOAD(hooks, local), *in_task = LOAD(hooks, in_task);
    Stack *stack = checked(PyObject_GetAttr(local, s_calls), &StackType);
    if (stack == NULL && PyErr_ExceptionMatches(PyExc_AttributeError)) {
        PyErr_Clear();
    }
    else if (stack != NULL) {
        PyObject *answer = PyObject_CallNoArgs(in_task);
        stack->in_task = answer == Py_True;
        if (status_of(answer) < 0) {
            Py_CLEAR(stack);
        }
#ifndef Py_GIL_DISABLED
        recent.stack = stack, recent.thread = thread->id, recent.context = version;
#endif
    }
    Py_DECREF(local);
    Py_DECREF(in_task);
    return stack;
}

/* Call */

static PyObject *
call_hook(PyObject *hook, PyObject *first, PyObject *second, PyObject *third)
{
    PyObject *result = PyObject_CallFunctionObjArgs(hook, first, second, third, NULL);
    Py_DECREF(hook);
    return result;
}

/* Returns the node. NULL with no exception means that the call needs the general path. */
static inline PyObject *
open_short(Call *self, Stack *stack)
{
    PyObject *innermost = stack->in_task ? Stack_current(stack, NULL) : LOAD(stack, top);
    Call *parent = checked(innermost, &CallType);
    if (parent == NULL) {
        return NULL;
    }
    PyObject *name = LOAD(self, name), *outer = LOAD(parent, stats), *stats = NULL, *node = NULL;
    if (is_a(outer, &CountsType)) {
        PyObject *children = LOAD((Counts *)outer, children);
        stats = checked(lookup(children, name), &CountsType);
        Py_DECREF(children);
    }
    if (stats != NULL && !((Counts *)stats)->to_show) {
        PyObject *above = LOAD(parent, node);
        node = child_of(above, name);
        Py_DECREF(above);
    }
    if (node != NULL && (read_clock(&self->start) < 0 || self->start > hooks->due)) {
        Py_CLEAR(node);
    }
    if (node != NULL) {
        STORE(self, stack, stack);
        STORE(self, parent, parent);
        STORE(self, node, node);
        STORE(self, stats, stats);
        if (!stack->in_task) {
            STORE(stack, top, self);
        }
        else if (status_of(Stack_step_in(stack, (PyObject *)self)) < 0) {
            Py_CLEAR(node);
        }
    }
    Py_DECREF(parent);
    Py_DECREF(name);
    Py_DECREF(outer);
    Py_XDECREF(stats);
    return node;
}

static PyObject *
Call_enter(Call *self, PyObject *unused)
{
    Stack *stack = self->stack == Py_None ? thread_stack() : NULL;
    PyObject *node = stack == NULL ? NULL : open_short(self, stack);
    Py_XDECREF(stack);
    if (node != NULL || PyErr_Occurred()) {
        return node;
    }
    return call_hook(LOAD(hooks, open), (PyObject *)self, NULL, NULL);
}

static inline int
book(Call *self, Counts *stats, double seconds, long long calls, double end)
{
    PyObject *node = LOAD(self, node);
    int status = add_to_node(node, seconds, calls);
    stats->total += seconds;
    stats->count += calls;
    self->end = end;
    Py_DECREF(node);
    return status;
}

static PyObject *
Call_book(Call *self, PyObject *args)
{
    double seconds, end;
    long long calls;
    if (!PyArg_ParseTuple(args, "dLd", &seconds, &calls, &end)) {
        return NULL;
    }
    Counts *stats = checked(LOAD(self, stats), &CountsType);
    int status = stats == NULL ? -1 : book(self, stats, seconds, calls, end);
    Py_XDECREF(stats);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

/* Returns 1 if the call is closed, and 0 if it needs the general path. */
static inline int
close_short(Call *self, Stack *stack, Counts *stats, Call *parent, double end)
{
    double elapsed = end - self->start;
    if (elapsed > hooks->slow_seconds &&
        elapsed * (double)stats->count >= hooks->slow_factor * stats->total) {
        return 0;
    }
    if (stack->top == (PyObject *)self) {
        int status = book(self, stats, elapsed, 1, end);
        STORE(stack, top, parent);
        return status < 0 || record(stats, self->start, elapsed) < 0 ? -1 : 1;
    }
    PyObject *entered = LOAD(stack, entered);
    int in_task = isnan(parent->end) ? PySequence_Contains(entered, (PyObject *)self) : 0;
    Py_DECREF(entered);
    if (in_task == 1 && (book(self, stats, elapsed, 1, end) < 0 ||
                         status_of(Stack_step_out(stack, (PyObject *)self)) < 0 ||
                         status_of(Stack_remove_sibling(stack, (PyObject *)self)) < 0 ||
                         record(stats, self->start, elapsed) < 0)) {
        return -1;
    }
    return in_task;
}

static PyObject *
Call_exit(Call *self, PyObject *const *args, Py_ssize_t count)
{
    double end;
    if (count != 3) {
        return PyErr_Format(PyExc_TypeError, "__exit__ takes 3 arguments, not %zd", count);
    }
    if (read_clock(&end) < 0) {
        return NULL;
    }
    int result = 0;
    if (args[1] == Py_None && self->notes == Py_None) {
        PyObject *stack = LOAD(self, stack), *stats = LOAD(self, stats);
        PyObject *parent = LOAD(self, parent);
        if (is_a(stack, &StackType) && is_a(stats, &CountsType) && Py_IS_TYPE(parent, &CallType)) {
            result = close_short(self, (Stack *)stack, (Counts *)stats, (Call *)parent, end);
        }
        Py_DECREF(stack);
        Py_DECREF(stats);
        Py_DECREF(parent);
    }
    if (result == 0) {
        PyObject *time = PyFloat_FromDouble(end);
        result = time == NULL
                     ? -1
                     : status_of(call_hook(LOAD(hooks, close), (PyObject *)self, time, args[1]));
        Py_XDECREF(time);
    }
    return result < 0 ? NULL : Py_NewRef(Py_None);
}

/* A timer is a decorator. It is also its own bound `__enter__` and `__exit__`: see below. */
static PyObject *
Call_call(PyObject *self, PyObject *const *args, size_t flags, PyObject *keywords)
{
    Py_ssize_t count = PyVectorcall_NARGS(flags);
    if (((Call *)self)->is_bound && keywords == NULL && (count == 0 || count == 3)) {
        return count ? Call_exit((Call *)self, args, count) : Call_enter((Call *)self, NULL);
    }
    if (count + (keywords == NULL ? 0 : PyTuple_GET_SIZE(keywords)) != 1) {
        return PyErr_Format(PyExc_TypeError, "a timer takes one argument: the function to time");
    }
    return call_hook(LOAD(hooks, decorate), self, args[0], NULL);
}

#if PY_VERSION_HEX < 0x030E0000
/* Before 3.14, `with` makes two bound methods, at a fifth of the cost of a call. */
typedef struct {
    PyObject_HEAD
    PyObject *method;
} Unbound;

static PyObject *
Unbound_get(PyObject *self, PyObject *call, PyObject *type)
{
    if (call == NULL || !Py_IS_TYPE(call, &CallType)) {
        return Py_NewRef(((Unbound *)self)->method);
    }
    ((Call *)call)->is_bound = 1;
    return Py_NewRef(call);
}

static PyTypeObject UnboundType = {PyVarObject_HEAD_INIT(NULL, 0).tp_name = "unbound",
                                   .tp_basicsize = sizeof(Unbound), .tp_descr_get = Unbound_get};

static int
never_bind(const char *name)
{
    Unbound *unbound = PyType_Ready(&UnboundType) < 0 ? NULL : PyObject_New(Unbound, &UnboundType);
    int status = -1;
    if (unbound != NULL && (unbound->method = PyObject_GetAttrString((void *)&CallType, name))) {
        status = PyDict_SetItemString(CallType.tp_dict, name, (PyObject *)unbound);
        PyType_Modified(&CallType);
    }
    Py_XDECREF(unbound);
    return status;
}
#else
#define never_bind(name) 0
#endif

static PyObject *
Call_get_end(Call *self, void *unused)
{
    double end = self->end;
    return isnan(end) ? Py_NewRef(Py_None) : PyFloat_FromDouble(end);
}

static int
Call_set_end(Call *self, PyObject *value, void *unused)
{
    self->end = value == NULL || value == Py_None ? NAN : PyFloat_AsDouble(value);
    return PyErr_Occurred() ? -1 : 0;
}

static PyObject *
new_call(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    if (count != 1 && count != 2) {
        return PyErr_Format(PyExc_TypeError, "new_call takes 1 or 2 arguments, not %zd", count);
    }
    Call *call = spare_call;
    if (call != NULL) {
        spare_call = NULL;
        PyObject_Init((PyObject *)call, &CallType);
    }
    else {
        call = PyObject_GC_New(Call, &CallType);
    }
    if (call != NULL) {
        call->name = Py_NewRef(args[0]);
        call->stack = Py_NewRef(count == 2 ? args[1] : Py_None);
        call->notes = Py_NewRef(Py_None);
        call->parent = call->node = call->stats = NULL;
        call->start = 0.0;
        call->end = NAN;
        call->vectorcall = Call_call;
        call->is_bound = 0;
        PyObject_GC_Track(call);
    }
    return (PyObject *)call;
}

static vectorcallfunc run_function;

static PyObject *
run_factory(PyObject *function, PyObject *const *args, size_t flags, PyObject *keywords)
{
    Py_ssize_t count = PyVectorcall_NARGS(flags);
    int is_simple = keywords == NULL && (count == 1 || count == 2);
    return is_simple ? new_call(NULL, args, count) : run_function(function, args, flags, keywords);
}

static PyObject *
as_factory(PyObject *module, PyObject *object)
{
    PyFunctionObject *function = checked(Py_NewRef(object), &PyFunction_Type);
    if (function != NULL && function->vectorcall != run_factory) {
        run_function = function->vectorcall;
#if PY_VERSION_HEX >= 0x030C0000
        PyFunction_SetVectorcall(function, run_factory);
#else
        function->vectorcall = run_factory;
#endif
    }
    return (PyObject *)function;
}

/* Hooks */

static int
slot_offset(PyObject *type, const char *name, Py_ssize_t *offset)
{
    PyMemberDescrObject *slot = checked(PyObject_GetAttrString(type, name), &PyMemberDescr_Type);
    if (slot != NULL) {
        *offset = slot->d_member->offset;
    }
    return status_of((PyObject *)slot);
}

static int
Hooks_setattro(Hooks *self, PyObject *name, PyObject *value)
{
    if (value != NULL && PyUnicode_CompareWithASCIIString(name, "node_type") == 0 &&
        (slot_offset(value, "children", &children_offset) < 0 ||
         slot_offset(value, "total", &total_offset) < 0 ||
         slot_offset(value, "count", &count_offset) < 0)) {
        return -1;
    }
    recent.stack = NULL; /* `local` is replaced in a forked child */
    return PyObject_GenericSetAttr((PyObject *)self, name, value);
}

/* Types. Each struct has its object fields first, so one set of functions serves them all. */

#define COLLECTED(Type, fields)                                                                    \
    static int Type##_traverse(PyObject *self, visitproc visit, void *arg)                         \
    {                                                                                              \
        for (int index = 0; index < fields; index++) {                                             \
            Py_VISIT(((PyObject **)(self + 1))[index]);                                            \
        }                                                                                          \
        return 0;                                                                                  \
    }                                                                                              \
    static inline int Type##_clear(PyObject *self)                                                 \
    {                                                                                              \
        for (int index = 0; index < fields; index++) {                                             \
            Py_CLEAR(((PyObject **)(self + 1))[index]);                                            \
        }                                                                                          \
        return 0;                                                                                  \
    }

COLLECTED(Counts, 1)
COLLECTED(Stack, 5)
COLLECTED(Call, 6)

static void
Counts_dealloc(PyObject *self)
{
    PyObject_GC_UnTrack(self);
    Counts_clear(self);
    PyMem_Free(((Counts *)self)->calls);
    Py_TYPE(self)->tp_free(self);
}

static void
Stack_dealloc(PyObject *self)
{
    if (recent.stack == (Stack *)self) {
        recent.stack = NULL;
    }
    PyObject_GC_UnTrack(self);
    Stack_clear(self);
    Py_TYPE(self)->tp_free(self);
}

static void
Call_dealloc(PyObject *self)
{
    PyObject_GC_UnTrack(self);
#ifndef Py_GIL_DISABLED
    PyObject *parent = ((Call *)self)->parent;
    if (parent != NULL && Py_REFCNT(parent) > 1) {
        Call_clear(self);
        if (spare_call == NULL) {
            spare_call = (Call *)self;
        }
        else {
            PyObject_GC_Del(self);
        }
        return;
    }
#endif
    Py_TRASHCAN_BEGIN(self, Call_dealloc); /* a long line of parents must not exhaust the C stack */
    Call_clear(self);
    PyObject_GC_Del(self);
    Py_TRASHCAN_END;
}

#define TYPE(Type)                                                                                 \
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "otel_timers.core.native." #Type,                     \
    .tp_basicsize = sizeof(Type), .tp_members = Type##_members
#define COLLECTED_TYPE(Type, flags)                                                                \
    TYPE(Type), .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | flags,                       \
    .tp_methods = Type##_methods, .tp_traverse = Type##_traverse, .tp_clear = Type##_clear,        \
    .tp_dealloc = Type##_dealloc
#define MEMBER(Type, field, kind) {#field, kind, offsetof(Type, field)}
#define METHOD(name, function, flags) {name, (PyCFunction)(void (*)(void))function, flags}

static PyMemberDef Hooks_members[] = {
    MEMBER(Hooks, local, T_OBJECT_EX),    MEMBER(Hooks, node_type, T_OBJECT_EX),
    MEMBER(Hooks, in_task, T_OBJECT_EX),  MEMBER(Hooks, open, T_OBJECT_EX),
    MEMBER(Hooks, close, T_OBJECT_EX),    MEMBER(Hooks, decorate, T_OBJECT_EX),
    MEMBER(Hooks, due, T_DOUBLE),         MEMBER(Hooks, slow_seconds, T_DOUBLE),
    MEMBER(Hooks, slow_factor, T_DOUBLE), {NULL},
};
static PyTypeObject HooksType = {TYPE(Hooks), .tp_setattro = (setattrofunc)Hooks_setattro};

static PyMemberDef Counts_members[] = {
    MEMBER(Counts, children, T_OBJECT_EX), MEMBER(Counts, count, T_LONGLONG),
    MEMBER(Counts, total, T_DOUBLE),       MEMBER(Counts, to_show, T_INT),
    {NULL},
};
static PyMethodDef Counts_methods[] = {
    METHOD("record", Counts_record, METH_VARARGS),
    METHOD("take", Counts_take, METH_NOARGS),
    {NULL},
};
static PyTypeObject CountsType = {COLLECTED_TYPE(Counts, Py_TPFLAGS_BASETYPE),
                                  .tp_new = Counts_new};

static PyMemberDef Stack_members[] = {
    MEMBER(Stack, bottom, T_OBJECT_EX),     MEMBER(Stack, top, T_OBJECT_EX),
    MEMBER(Stack, context, T_OBJECT_EX),    MEMBER(Stack, entered, T_OBJECT_EX),
    MEMBER(Stack, open_under, T_OBJECT_EX), {NULL},
};
static PyMethodDef Stack_methods[] = {
    METHOD("current", Stack_current, METH_NOARGS),
    METHOD("step_in", Stack_step_in, METH_O),
    METHOD("step_out", Stack_step_out, METH_O),
    METHOD("add_sibling", Stack_add_sibling, METH_O),
    METHOD("remove_sibling", Stack_remove_sibling, METH_O),
    {NULL},
};
static PyTypeObject StackType = {COLLECTED_TYPE(Stack, Py_TPFLAGS_BASETYPE),
                                 .tp_new = PyType_GenericNew};

static PyMemberDef Call_members[] = {
    MEMBER(Call, name, T_OBJECT_EX),   MEMBER(Call, stack, T_OBJECT_EX),
    MEMBER(Call, parent, T_OBJECT_EX), MEMBER(Call, node, T_OBJECT_EX),
    MEMBER(Call, stats, T_OBJECT_EX),  MEMBER(Call, notes, T_OBJECT_EX),
    MEMBER(Call, start, T_DOUBLE),     {NULL},
};
static PyMethodDef Call_methods[] = {
    METHOD("__enter__", Call_enter, METH_NOARGS),
    METHOD("__exit__", Call_exit, METH_FASTCALL),
    METHOD("book", Call_book, METH_VARARGS),
    {NULL},
};
static PyGetSetDef Call_getset[] = {{"end", (getter)Call_get_end, (setter)Call_set_end}, {NULL}};
static PyTypeObject CallType = {COLLECTED_TYPE(Call, Py_TPFLAGS_HAVE_VECTORCALL),
                                .tp_getset = Call_getset, .tp_call = PyVectorcall_Call,
                                .tp_vectorcall_offset = offsetof(Call, vectorcall)};

/* The module */

static int
execute(PyObject *module)
{
    if (hooks != NULL) { /* the state is static, so a second copy of the package gets the twin */
        PyErr_SetString(PyExc_ImportError, "the C core is already in use in this process");
        return -1;
    }
    for (int edge = 0; edge < PER_DOUBLING; edge++) {
        edges[edge] = pow(2.0, (double)edge / PER_DOUBLING);
    }
    int is_ready = PyType_Ready(&HooksType) == 0 && (one = PyLong_FromLong(1)) &&
                   (s_calls = PyUnicode_InternFromString("calls")) &&
                   (s_count = PyUnicode_InternFromString("count")) &&
                   (s_get_child = PyUnicode_InternFromString("get_child")) &&
                   (s_is_parallel = PyUnicode_InternFromString("is_parallel")) &&
                   (s_total = PyUnicode_InternFromString("total")) &&
                   (s_var = PyUnicode_InternFromString("var")) &&
                   (hooks = (Hooks *)PyType_GenericAlloc(&HooksType, 0)) &&
                   PyModule_AddObjectRef(module, "hooks", (PyObject *)hooks) == 0 &&
                   PyModule_AddType(module, &CountsType) == 0 &&
                   PyModule_AddType(module, &StackType) == 0 &&
                   PyModule_AddType(module, &CallType) == 0 &&
                   never_bind("__enter__") == 0 && never_bind("__exit__") == 0;
    PyObject *time = is_ready ? PyImport_ImportModule("time") : NULL;
    PyObject *clock = time == NULL ? NULL : PyObject_GetAttrString(time, "perf_counter");
    int status = clock == NULL ? -1 : status_of(set_clock(module, clock));
    Py_XDECREF(time);
    Py_XDECREF(clock);
    return status;
}

static PyMethodDef functions[] = {
    METHOD("as_factory", as_factory, METH_O),
    METHOD("new_call", new_call, METH_FASTCALL),
    METHOD("set_clock", set_clock, METH_O),
    {NULL},
};

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, execute},
#if PY_VERSION_HEX >= 0x030C0000
    {Py_mod_multiple_interpreters, Py_MOD_MULTIPLE_INTERPRETERS_NOT_SUPPORTED},
#endif
#if PY_VERSION_HEX >= 0x030D0000
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "otel_timers.core.native",
                                 .m_methods = functions, .m_slots = slots};

PyMODINIT_FUNC
PyInit_native(void)
{
    return PyModuleDef_Init(&definition);
}
