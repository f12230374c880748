import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.FileOutputStream;
import java.io.FileReader;
import java.io.IOException;
import java.io.PrintStream;
import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Collectors;
import jdk.jshell.EvalException;
import jdk.jshell.JShell;
import jdk.jshell.Snippet;
import jdk.jshell.SnippetEvent;
import jdk.jshell.SourceCodeAnalysis.Completeness;
import sun.misc.Signal;

/** The Java kernel. berth_interpreter/piped.py describes its protocol. */
public final class Kernel {
  private static final String[] IMPORTED = {
    "io", "math", "net", "nio.file", "time", "util", "util.concurrent", "util.function",
    "util.regex", "util.stream",
  };

  private final JShell shell = JShell.builder().executionEngine("local").build();
  private final Map<String, String> environment = writableEnvironment();
  private final PrintStream replies;
  private volatile boolean interrupted;

  private Kernel(PrintStream replies) throws ReflectiveOperationException {
    this.replies = replies;
    for (String name : IMPORTED) shell.eval("import java." + name + ".*;");
    environment.remove("BERTH_PIPES");
    // E2B's Java kernel offers variables as system properties.
    environment.forEach(System.getProperties()::putIfAbsent);
    Signal.handle(new Signal("INT"), signal -> {
      interrupted = true;
      shell.stop();
    });
  }

  public static void main(String[] arguments) throws IOException, ReflectiveOperationException {
    String[] pipes = System.getenv("BERTH_PIPES").split(" ");
    var requests = new BufferedReader(new FileReader("/proc/self/fd/" + pipes[0], UTF_8));
    var kernel = new Kernel(new PrintStream(new FileOutputStream("/proc/self/fd/" + pipes[1])));
    do {
      kernel.reply("done", "{}");
    } while (kernel.serve(requests));
  }

  /** The map behind System.getenv, which Java offers no way to change. */
  @SuppressWarnings("unchecked")
  private static Map<String, String> writableEnvironment() throws ReflectiveOperationException {
    Field map = System.getenv().getClass().getDeclaredField("m");
    map.setAccessible(true);
    return (Map<String, String>) map.get(System.getenv());
  }

  /** A request is three lines of base64 words: lasting variables, temporary ones, and the code. */
  private boolean serve(BufferedReader requests) throws IOException {
    String lasting = requests.readLine();
    if (lasting == null) return false;
    assign(lasting);
    List<Runnable> undo = assign(requests.readLine());
    interrupted = false;
    run(decode(requests.readLine()));
    undo.forEach(Runnable::run);
    System.out.flush();
    System.err.flush();
    return true;
  }

  /** Each word is NAME=VALUE, or a NAME to remove. Returns the steps that undo it all. */
  private List<Runnable> assign(String words) {
    List<Runnable> undo = new ArrayList<>();
    for (String word : words.isEmpty() ? new String[0] : words.split(" ")) {
      String[] parts = decode(word).split("=", 2);
      String earlier = environment.get(parts[0]);
      undo.add(() -> set(parts[0], earlier));
      set(parts[0], parts.length > 1 ? parts[1] : null);
    }
    return undo;
  }

  private void set(String name, String value) {
    if (value == null) {
      environment.remove(name);
      System.clearProperty(name);
    } else {
      environment.put(name, value);
      System.setProperty(name, value);
    }
  }

  private void run(String code) {
    String value = null;
    while (!code.isBlank() && !interrupted) {
      var next = shell.sourceCodeAnalysis().analyzeCompletion(code);
      if (next.completeness() == Completeness.EMPTY) break;
      boolean complete = next.completeness().isComplete();
      value = null;
      for (SnippetEvent event : shell.eval(complete ? next.source() : code)) {
        if (event.causeSnippet() != null) continue;
        if (reportFailure(event)) return;
        if (isExpression(event.snippet())) value = event.value();
      }
      code = complete ? next.remaining() : "";
    }
    if (value != null && !value.isEmpty() && !value.equals("null")) {
      reply("execute_result", "{\"data\": {\"text/plain\": " + quote(value) + "}}");
    }
  }

  private static boolean isExpression(Snippet snippet) {
    return snippet.subKind() == Snippet.SubKind.TEMP_VAR_EXPRESSION_SUBKIND
        || snippet.subKind() == Snippet.SubKind.VAR_VALUE_SUBKIND;
  }

  private boolean reportFailure(SnippetEvent event) {
    if (event.status() == Snippet.Status.REJECTED) {
      String messages = shell.diagnostics(event.snippet())
          .map(diagnostic -> diagnostic.getMessage(Locale.ROOT))
          .collect(Collectors.joining("\n"));
      fail("CompilationError", messages, "\n" + event.snippet().source().strip());
      return true;
    }
    Exception thrown = event.exception();
    if (thrown == null) return false;
    var frames = new StringBuilder();
    for (StackTraceElement frame : thrown.getStackTrace()) frames.append("\n\tat ").append(frame);
    String name = thrown instanceof EvalException inCell
        ? inCell.getExceptionClassName()
        : thrown.getClass().getName();
    fail(name, Objects.toString(thrown.getMessage(), ""), frames.toString());
    return true;
  }

  private void fail(String name, String message, String detail) {
    reply("error", "{\"ename\": %s, \"evalue\": %s, \"traceback\": [%s]}"
        .formatted(quote(name), quote(message), quote(name + ": " + message + detail)));
  }

  private void reply(String type, String content) {
    replies.println("[\"" + type + "\", " + content + "]");
  }

  private static String decode(String word) {
    return new String(Base64.getDecoder().decode(word), UTF_8);
  }

  private static String quote(String text) {
    var json = new StringBuilder("\"");
    for (char c : text.toCharArray()) {
      boolean plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
      json.append(plain ? String.valueOf(c) : "\\u%04x".formatted((int) c));
    }
    return json.append('"').toString();
  }
}
