// Java's two clients. Each asks each URL given, and prints the answer.
import java.net.*;
import java.net.http.*;

public class Ask {
    static final String BODY = "{\"model\":\"m\",\"messages\":[{\"role\":\"user\",\"content\":\"Hi\"}]}";

    public static void main(String[] urls) throws Exception {
        for (String url : urls) {
            var body = HttpRequest.BodyPublishers.ofString(BODY);
            var request = HttpRequest.newBuilder(URI.create(url)).POST(body).build();
            var reply = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
            System.out.println(reply.body());

            var link = (HttpURLConnection) URI.create(url).toURL().openConnection();
            link.setDoOutput(true);
            link.getOutputStream().write(BODY.getBytes());
            var answer = link.getResponseCode() < 400 ? link.getInputStream() : link.getErrorStream();
            System.out.println(new String(answer.readAllBytes()));
        }
        System.exit(0);
    }
}
