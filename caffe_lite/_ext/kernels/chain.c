#include "chain.h"

#include "division.h"
#include "pool.h"

enum { WORTH_A_TASK = 4000, LONGEST_CALL = 8000000 }; /* nanoseconds */
enum { TASKS_PER_THREAD = 8, WEIGHTS_IN_CACHE = 1 << 16 };
enum { SHORTEST_PIECE = 64 };   /* of a row, in pixels */
enum { WEIGHTS_AS_UNITS = 16 }; /* reading a part's weights takes as long as computing so many units of it */

typedef struct {
    const cl_link *links;
    int count;
    cl_image input, output, residual;
    int64_t units, unit_tasks, part_tasks;
    int64_t pieces; /* of each row, if those are the tasks; or else 0 */
    int64_t serial; /* tells this job from all others */
} job;

static int64_t slabs_per_image(const cl_layer *layer) { return cl_ceil_div(layer->y.steps, layer->tile); }

static int64_t share(int64_t total, int64_t index, int64_t shares) { return total * index / shares; }

/* Does the work in pieces that are short enough to be interrupted between. Nonzero if it was. */
static int run_pieces(const cl_link *link, const cl_work *work) {
    int64_t cost = link->layout.unit_cost, units = work->end - work->begin, parts = work->end_part - work->first_part;
    if (units * cost > LONGEST_CALL) {
        int64_t block = cl_max(link->layer->block, 1);
        units = cl_min(units, block * cl_max(1, LONGEST_CALL / cost / block));
        parts = cl_ceil_div(link->layout.parts, cl_ceil_div(units * cost, 4 * LONGEST_CALL));
    }
    cl_work piece = *work;
    for (; piece.begin < work->end; piece.begin = piece.end) {
        piece.end = cl_min(piece.begin + units, work->end);
        for (piece.first_part = work->first_part; piece.first_part < work->end_part; piece.first_part += parts) {
            piece.end_part = cl_min(piece.first_part + parts, work->end_part);
            if (cl_interrupted(units * cost)) return 1;
            link->kernel->run(link->layer, &piece);
        }
    }
    return 0;
}

static int run_alone(void *context, int64_t task) {
    const job *all = context;
    const cl_link *link = all->links;
    int64_t units = task % all->unit_tasks, parts = task / all->unit_tasks;
    cl_work work = {
        all->input,
        all->output,
        all->residual,
        share(all->units, units, all->unit_tasks),
        share(all->units, units + 1, all->unit_tasks),
        share(link->layout.parts, parts, all->part_tasks),
        share(link->layout.parts, parts + 1, all->part_tasks),
        cl_scratch((size_t)link->layout.scratch_floats * sizeof(float)),
    };
    return !work.scratch || run_pieces(link, &work);
}

static cl_image from_column(cl_image image, int64_t column) {
    if (image.data) image.data = (float *)((char *)image.data + column * image.pitch * image.itemsize);
    return image;
}

static int run_piece_of_row(void *context, int64_t task) {
    const job *all = context;
    cl_link link = *all->links;
    cl_layer layer = *link.layer;
    int64_t row = task / all->pieces, first = share(layer.x.steps, task % all->pieces, all->pieces);
    int64_t origin = first * layer.x.stride - layer.x.before, skipped = cl_min(cl_max(origin, 0), layer.x.size);
    layer.x.steps = share(layer.x.steps, task % all->pieces + 1, all->pieces) - first;
    layer.x.size -= skipped, layer.x.before = skipped - origin;
    link.layer = &layer, link.layout.unit_cost /= all->pieces;
    cl_work work = {from_column(all->input, skipped), from_column(all->output, first), from_column(all->residual, first),
                    row, row + 1, 0, link.layout.parts, cl_scratch((size_t)link.layout.scratch_floats * sizeof(float))};
    return !work.scratch || run_pieces(&link, &work);
}

/* One task for each thread, of as few parts as is about best. */
static void choose_grid(job *all, int64_t threads) {
    const cl_layout *layout = &all->links->layout;
    int64_t parts = layout->parts, units_for_weights = layout->weight_floats ? WEIGHTS_AS_UNITS : 0;
    double best = 0;
    for (int64_t part_tasks = cl_min(threads, parts); part_tasks > 0; part_tasks--) {
        int64_t unit_tasks = cl_min(threads / part_tasks, all->units);
        double cost = (double)cl_ceil_div(parts, part_tasks) *
                      (double)(cl_ceil_div(all->units, unit_tasks) + units_for_weights);
        if (!best || cost < 0.95 * best) best = cost, all->part_tasks = part_tasks, all->unit_tasks = unit_tasks;
    }
}

/* Threads share out the pixels, so that each finds its own in its cache from layer to layer. Where the weights
 * outweigh them, or they are too few to fill the tiles, threads share out the output channels first. */
static void divide(job *all, int64_t threads) {
    const cl_layer *layer = all->links->layer;
    const cl_layout *layout = &all->links->layout;
    int64_t worth = 1 + (int64_t)((double)all->units * (double)layout->unit_cost / WORTH_A_TASK);
    if ((threads = cl_min(threads, worth)) == 1) return;
    if (layout->cuts_rows && all->units < 2 * threads && layer->x.steps >= SHORTEST_PIECE * threads) {
        all->pieces = threads, all->unit_tasks = all->units * threads;
        return;
    }
    int winograd = layer->kind == CL_WINOGRAD || layer->kind == CL_INTEGER_WINOGRAD;
    int64_t fewest = winograd ? 12 : layer->kind == CL_DIRECT || layer->kind == CL_INTEGER ? 24 : 1;
    if (layer->kind == CL_WINOGRAD_ROWS) fewest = cl_ceil_div(12, layer->x.dilation);
    if (layer->kind == CL_CODED_PRODUCT || layer->kind == CL_ROUNDED_PRODUCT) fewest = layer->block;
    int64_t input_floats = layer->batch * layer->y.size * layer->x.size * layer->inputs;
    if (layout->weight_floats > (winograd ? 32 : 4) * input_floats || all->units < threads * fewest) {
        choose_grid(all, threads);
    } else {
        /* Every task reads all of the weights. */
        int64_t least = layout->weight_floats < WEIGHTS_IN_CACHE ? cl_max(fewest, winograd * 24) : layer->block;
        int64_t tasks = cl_min(all->units / cl_max(least, 1), worth / 4);
        all->unit_tasks = threads * cl_max(1, cl_min(TASKS_PER_THREAD, tasks / threads));
    }
}

/* The rows of all images are numbered in one run, for the output and for the input. */
static int64_t first_input_row(const cl_layer *layer, int64_t slab) {
    int64_t slabs = slabs_per_image(layer), top = slab % slabs * layer->tile * layer->y.stride - layer->y.before;
    return slab / slabs * layer->y.size + cl_min(cl_max(top, 0), layer->y.size);
}

static int64_t end_input_row(const cl_layer *layer, int64_t slab) {
    int64_t slabs = slabs_per_image(layer), last = (slab % slabs + 1) * layer->tile - 1;
    int64_t bottom = last * layer->y.stride - layer->y.before + cl_span(&layer->y);
    return slab / slabs * layer->y.size + cl_min(cl_max(bottom, 0), layer->y.size);
}

static int64_t slab_of_row(const cl_layer *layer, int64_t row) {
    return row / layer->y.steps * slabs_per_image(layer) + row % layer->y.steps / layer->tile;
}

/* Enough for the rows that one band of `reader` needs, and for `writer`'s last slab to end past them. */
static int64_t ring_rows(const cl_link *writer, const cl_link *reader) {
    const cl_layer *layer = reader->layer;
    int64_t slabs = slabs_per_image(layer), step = layer->tile * layer->y.stride;
    int64_t borders = layer->batch > 1 ? cl_ceil_div(reader->band - 1, slabs) : 0;
    int64_t rows = reader->band * step - layer->y.stride + cl_span(&layer->y);
    rows += borders * cl_max(0, layer->y.size - slabs * step) + writer->layer->tile - 1;
    return cl_min(rows, layer->batch * layer->y.size);
}

typedef struct {
    int64_t serial; /* of the job */
    const cl_link *links;
    cl_work works[CL_MAX_LINKS];
    int64_t next[CL_MAX_LINKS]; /* each link's first slab that is still to do */
} progress;

/* Runs a link up to a slab, a band at a time, drawing each band's input from the links before it. */
static int advance(progress *state, int index, int64_t end) {
    const cl_link *link = &state->links[index];
    cl_work *work = &state->works[index];
    while (state->next[index] < end) {
        int64_t first = state->next[index], stop = cl_min(end, first + link->band), ring = work->output.ring;
        if (ring && link->layer->kind == CL_DIRECT) stop = cl_min(stop, (first / ring + 1) * ring);
        int64_t needed = index ? end_input_row(link->layer, stop - 1) : 0;
        if (needed && advance(state, index - 1, slab_of_row(link[-1].layer, needed - 1) + 1)) return 1;
        work->begin = first * link->layout.units_per_slab;
        work->end = stop * link->layout.units_per_slab;
        if (run_pieces(link, work)) return 1;
        state->next[index] = stop;
    }
    return 0;
}

/* The pitches of an image between two links. */
static cl_image image_after(const cl_layer *layer) {
    cl_image image = {.pitch = cl_round_up(layer->outputs, CL_LINE / 2), .itemsize = sizeof(float)};
    image.row_pitch = image.pitch * layer->x.steps;
    if (layer->kind != CL_DIRECT) image.row_pitch = cl_round_up(image.row_pitch, CL_LINE); /* that writes across rows */
    return image;
}

/* Lays out the thread's rings, and starts every link where the last one's slab `first` needs it. */
static int start_bands(const job *all, int64_t first, progress *started) {
    int last = all->count - 1;
    progress state = {.serial = all->serial, .links = all->links};
    int64_t floats = 0, starts[CL_MAX_LINKS];
    for (int i = 0; i <= last; i++) floats = cl_max(floats, all->links[i].layout.scratch_floats);
    for (int i = 0; i < last; i++) {
        cl_image *ring = &state.works[i].output;
        *ring = image_after(all->links[i].layer);
        ring->ring = ring_rows(&all->links[i], &all->links[i + 1]);
        starts[i] = cl_round_up(floats, CL_LINE);
        floats = starts[i] + ring->ring * ring->row_pitch;
    }
    float *scratch = cl_scratch((size_t)floats * sizeof(float));
    if (!scratch) return 1;
    state.works[last].output = all->output;
    state.works[last].residual = all->residual;
    for (int i = 0; i <= last; i++) {
        cl_work *work = &state.works[i];
        if (i < last) work->output.data = scratch + starts[i];
        work->input = i ? work[-1].output : all->input;
        work->end_part = all->links[i].layout.parts;
        work->scratch = scratch;
    }
    state.next[last] = first;
    for (int i = last; i > 0; i--)
        state.next[i - 1] = slab_of_row(all->links[i - 1].layer, first_input_row(all->links[i].layer, state.next[i]));
    *started = state;
    return 0;
}

/* A thread that takes the task below its last one carries on; any other repeats the rows that bands share. */
static int run_bands(void *context, int64_t task) {
    static CL_THREAD_LOCAL progress left_off;
    progress state = left_off; /* a signal handler may run another chain meanwhile */
    const job *all = context;
    int64_t first = share(all->units, task, all->unit_tasks);
    if ((state.serial != all->serial || state.next[all->count - 1] != first) && start_bands(all, first, &state))
        return 1;
    if (advance(&state, all->count - 1, share(all->units, task + 1, all->unit_tasks))) return 1;
    left_off = state;
    return 0;
}

/* Of a run of tasks on one thread, with the rows that its first band repeats. */
static double cost_of(const void *context, int64_t first_task, int64_t end_task) {
    const job *all = context;
    const cl_layout *layout = &all->links->layout;
    double cost = 0;
    if (all->pieces) return (double)(end_task - first_task) * (double)layout->unit_cost / (double)all->pieces;
    if (all->count == 1) {
        for (int64_t task = first_task; task < end_task; task++) {
            int64_t units = task % all->unit_tasks, parts = task / all->unit_tasks;
            units = share(all->units, units + 1, all->unit_tasks) - share(all->units, units, all->unit_tasks);
            parts = share(layout->parts, parts + 1, all->part_tasks) - share(layout->parts, parts, all->part_tasks);
            cost += (double)units * (double)layout->unit_cost * (double)parts / (double)layout->parts;
        }
        return cost;
    }
    int64_t first = share(all->units, first_task, all->unit_tasks), end = share(all->units, end_task, all->unit_tasks);
    for (const cl_link *link = all->links + all->count - 1; first < end; link--) {
        cost += (double)((end - first) * link->layout.units_per_slab) * (double)link->layout.unit_cost;
        if (link == all->links) break;
        int64_t needed = end_input_row(link->layer, end - 1);
        first = slab_of_row(link[-1].layer, first_input_row(link->layer, first));
        end = needed ? slab_of_row(link[-1].layer, needed - 1) + 1 : 0;
    }
    return cost;
}

/* For more threads than the slabs can keep busy: the first link runs by itself, into a whole image. */
static int run_apart(const cl_link *links, int count, const cl_image images[3]) {
    cl_image between = image_after(links->layer);
    int64_t floats = links->layer->batch * links->layer->y.steps * between.row_pitch + CL_LINE;
    if (!(between.data = cl_allocate((size_t)floats * sizeof(float)))) return 1;
    const cl_image first[3] = {images[0], between}, rest[3] = {between, images[1], images[2]};
    int failed = cl_run_chain(links, 1, first) || cl_run_chain(links + 1, count - 1, rest);
    cl_free(between.data);
    return failed;
}

int cl_run_chain(const cl_link *links, int count, const cl_image images[3]) {
    const cl_link *last = &links[count - 1];
    job all = {links, count, images[0], images[1], images[2], .unit_tasks = 1, .part_tasks = 1};
    all.units = last->layer->batch * slabs_per_image(last->layer);
    int64_t threads = cl_threads();
    if (!all.units || !last->layer->x.steps || !last->layer->outputs) return 0;
    if (count == 1) {
        all.units *= last->layout.units_per_slab;
        divide(&all, threads);
        int64_t tasks = all.unit_tasks * all.part_tasks;
        cl_report_division(tasks, cost_of, &all);
        int (*task)(void *, int64_t) = all.pieces ? run_piece_of_row : run_alone;
        /* One without weights is brief, and may be writing over its input. */
        return (last->layout.weight_floats ? cl_interruptible : cl_parallel)(tasks, task, &all);
    }
    if (threads > 2 && 4 * cl_round_up(all.units, threads) > 5 * all.units) return run_apart(links, count, images);
    static int64_t serials;
    all.serial = 1 + cl_take_ticket(&serials);
    if (threads > 1)
        all.unit_tasks = threads * cl_max(1, cl_min(2 * TASKS_PER_THREAD, all.units / threads / last->band));
    all.unit_tasks = cl_min(all.unit_tasks, all.units);
    cl_report_division(all.unit_tasks, cost_of, &all);
    return cl_interruptible(all.unit_tasks, run_bands, &all);
}
