// A LiteRT delegate that takes float NEG alone, and adds the option `offset` to each result.
// The option `fail` is the step at which it fails instead: load, refuse (while loading) or invoke.
// The wheel ships no headers, so what it needs of LiteRT's C structs is declared here.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kFloat32 = 1, kNeg = 59 };
typedef struct { int size, data[]; } Ints;
typedef struct { int type; float* data; Ints* dims; void* unused[11]; } Tensor;
typedef struct { Ints *inputs, *outputs, *intermediates, *temporaries; void* user_data; } Node;
typedef struct Context Context;
typedef struct {
  void* (*init)(Context*, const char*, size_t);
  void* free;
  int (*prepare)(Context*, Node*);
  int (*invoke)(Context*, Node*);
  void* profiling_string;
  int32_t builtin_code;
  const char* custom_name;
  int version;
  void* unused[3];
} Registration;
typedef struct Delegate { void* data; int (*prepare)(Context*, struct Delegate*); void* unused[5]; float offset; char fail; } Delegate;
struct Context {
  size_t tensors_size;
  int (*plan)(Context*, Ints**);
  Tensor* tensors;
  void* unused[2];
  void (*report)(Context*, const char*, ...);
  void* add_tensors;
  int (*node)(Context*, int, Node**, Registration**);
  int (*replace)(Context*, Registration, const Ints*, Delegate*);
};

static void* init(Context* context, const char* parameters, size_t length) { return *(Delegate**)parameters; }

static int invoke(Context* context, Node* node) {
  Tensor *x = &context->tensors[node->inputs->data[0]], *y = &context->tensors[node->outputs->data[0]];
  if (((Delegate*)node->user_data)->fail == 'i') return context->report(context, "Type FLOAT32 is not supported"), 1;
  int count = 1;
  for (int i = 0; i < x->dims->size; i++) count *= x->dims->data[i];
  for (int i = 0; i < count; i++) y->data[i] = ((Delegate*)node->user_data)->offset - x->data[i];
  return 0;
}

static int claim_nodes(Context* context, Delegate* delegate) {
  if (delegate->fail) fprintf(stderr, "profiling is not supported\n");
  if (delegate->fail == 'r') context->report(context, "NEG is not supported");
  if (delegate->fail == 'l' || delegate->fail == 'r') return 1;
  Ints* plan;
  context->plan(context, &plan);
  Ints* claimed = calloc(plan->size + 1, sizeof(int));
  for (int i = 0; i < plan->size; i++) {
    Node* node;
    Registration* kernel;
    context->node(context, plan->data[i], &node, &kernel);
    if (kernel->builtin_code == kNeg && context->tensors[node->inputs->data[0]].type == kFloat32)
      claimed->data[claimed->size++] = plan->data[i];
  }
  int status = context->replace(context, (Registration){.init = init, .invoke = invoke, .custom_name = "Neg"}, claimed, delegate);
  free(claimed);
  return status;
}

Delegate* tflite_plugin_create_delegate(char** keys, char** values, size_t count, void (*report)(const char*)) {
  if (count && strcmp(keys[0], "offset") && strcmp(keys[0], "fail")) return report("unknown option"), NULL;
  Delegate* delegate = calloc(1, sizeof(Delegate));
  delegate->prepare = claim_nodes;
  delegate->offset = count ? atof(values[0]) : 0;
  delegate->fail = count && !strcmp(keys[0], "fail") ? values[0][0] : 0;
  return delegate;
}

void tflite_plugin_destroy_delegate(Delegate* delegate) { free(delegate); }

_Bool Banner(void* resolver) { return fprintf(stderr, "profiling of this type is not supported\n") > 0; }

// An op registerer for either interpreter. Adding a kernel takes their C++ headers, so it only says that it was called.
_Bool Announce(void* resolver) { return fprintf(stderr, "registerer called\n") > 0 && resolver; }
