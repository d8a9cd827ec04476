// big_heap list|tree|shuffled|lost BLOCKS: ends with that many blocks of 107 bytes, so that 10 million are 1 GiB.
// The lists are linked both ways, and `shuffled` is a tree whose nodes lie at random.
#include <stdlib.h>
#include <string.h>

struct node {
  struct node* next[2];
  char text[88];
};

struct node* volatile head;

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const size_t count = strtoul(argv[2], NULL, 10);
  struct node** nodes = malloc(count * sizeof(void*));
  for (size_t index = 0; index < count; ++index) {
    nodes[index] = calloc(1, sizeof(struct node) + 3);
    memset(nodes[index]->text, 'a' + (int)(index % 26), sizeof nodes[index]->text);
  }
  for (size_t index = count - 1; strcmp(argv[1], "shuffled") == 0 && index > 0; --index) {
    const size_t other = (size_t)random() % (index + 1);
    struct node* const swapped = nodes[other];
    nodes[other] = nodes[index];
    nodes[index] = swapped;
  }
  const size_t children = strcmp(argv[1], "tree") == 0 || strcmp(argv[1], "shuffled") == 0 ? 2 : 1;
  for (size_t index = 1; index < count; ++index) {
    nodes[(index - 1) / children]->next[(index - 1) % children] = nodes[index];
    if (children == 1) nodes[index]->next[1] = nodes[index - 1];
  }
  if (strcmp(argv[1], "lost") != 0) head = nodes[0];
  free(nodes);
  return 0;
}
